//! Rust names, which read the same in the legacy and the v0 mangling.

use super::split_bracket;

/// How the name of a closure, an `async` block or the body of an `async fn` ends.
pub(crate) const CLOSURE: &str = "::{closure}";
const DEEPEST_NESTING: usize = 32;

/// The length of a legacy symbol without its suffix. Such a symbol has dots of its own, and ends with a hash.
pub(super) fn legacy_length(raw: &str) -> Option<usize> {
    let bytes = raw.strip_prefix("_ZN").map(|_| raw.as_bytes())?;
    let ends = memchr::memchr_iter(b'.', bytes).chain([bytes.len()]);
    ends.rev().find(|&end| match bytes[..end].last_chunk::<20>() {
        Some([b'1', b'7', b'h', hash @ .., b'E']) => hash.iter().all(u8::is_ascii_hexdigit),
        _ => false,
    })
}

/// The readable name of a mangled symbol without a suffix.
pub(super) fn readable(raw: &str) -> Option<String> {
    if !raw.starts_with("_R") && legacy_length(raw).is_none() {
        return None;
    }
    Some(simplify(&format!("{:#}", rustc_demangle::try_demangle(raw).ok()?)))
}

/// Drops generic arguments, and names a method after its type alone.
pub(crate) fn simplify(text: &str) -> String {
    simplify_nested(text, 0)
}

fn simplify_nested(mut text: &str, depth: usize) -> String {
    let mut name = String::with_capacity(text.len());
    while let Some(next) = text.chars().next() {
        if next == '<' {
            let (inside, rest) = split_bracket(text);
            // The legacy mangling writes `module::<impl Trait for Type>` when the type is from another module.
            let implementation = inside.strip_prefix("impl ").filter(|_| name.ends_with("::"));
            if (name.is_empty() || implementation.is_some()) && depth < DEEPEST_NESTING {
                name = owner(implementation.unwrap_or(inside), depth + 1);
            } else if name.ends_with("::") {
                name.truncate(name.len() - 2);
            }
            text = rest;
        } else if text.starts_with("{{closure}}") || text.starts_with("{closure") {
            name.push_str("{closure}");
            text = text.split_once('}').map_or("", |(_, rest)| rest.trim_start_matches('}'));
        } else {
            name.push(next);
            text = &text[next.len_utf8()..];
        }
    }
    name
}

/// What the methods of `Type`, `Type as Trait` or `Trait for Type` are named after.
fn owner(header: &str, depth: usize) -> String {
    let (implementor, implemented) = match (split_outside(header, " as "), split_outside(header, " for ")) {
        (Some((implementor, implemented)), _) | (_, Some((implemented, implementor))) => (implementor, implemented),
        _ => (header, header),
    };
    let implementor = simplify_nested(implementor.trim_start_matches("dyn "), depth);
    // A blanket implementation would otherwise give `T::fmt`, for every trait alike.
    let is_parameter = implementor.starts_with(char::is_uppercase) && !implementor.contains("::");
    if is_parameter { simplify_nested(implemented, depth) } else { implementor }
}

/// Splits at the first `separator` that is in no brackets.
fn split_outside<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let mut rest = text;
    loop {
        if let Some(after) = rest.strip_prefix(separator) {
            return Some((&text[..text.len() - rest.len()], after));
        }
        rest = match rest.chars().next()? {
            '<' | '(' | '[' => split_bracket(rest).1,
            other => &rest[other.len_utf8()..],
        };
    }
}
