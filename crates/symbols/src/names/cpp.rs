//! C++ names.

use std::fmt;

use cpp_demangle::{DemangleNodeType, DemangleOptions, DemangleWrite, ParseOptions, Symbol};

use super::split_bracket;

/// Substitutions let a short symbol stand for an exponentially long text.
const LONGEST_DEMANGLING: usize = 1 << 18;
const DEEPEST_NESTING: u32 = 192;

/// Longest first, so that the first match is the whole operator.
const OPERATORS: [&str; 13] = ["<=>", "<<=", ">>=", "->*", "()", "[]", "<<", ">>", "<=", ">=", "->", "<", ">"];
const QUALIFIERS: [&str; 5] = [" const", " volatile", " restrict", " &&", " &"];

/// The readable name of a mangled symbol without a suffix. A thunk is named after the function that it stands for.
pub(super) fn readable(raw: &str) -> Option<String> {
    let encoding = thunk_target(raw).or_else(|| raw.strip_prefix("_Z"))?;
    // Virtual tables, guards and the like have no name in source.
    if encoding.starts_with(['T', 'G']) {
        return None;
    }
    let mangled = format!("_Z{encoding}");
    // Allowing a tail saves the name when only the signature is beyond the demangler.
    let options = ParseOptions::default().recursion_limit(DEEPEST_NESTING);
    let (symbol, _) = Symbol::with_tail_and_options(mangled.as_bytes(), &options).ok()?;
    let mut output = WithoutTemplateArguments::default();
    let options = DemangleOptions::new().no_params().no_return_type().recursion_limit(DEEPEST_NESTING);
    symbol.structured_demangle(&mut output, &options).ok()?;
    Some(simplify(&output.text)).filter(|name| !name.is_empty())
}

/// The encoding of the function that `raw` is a thunk to.
pub(crate) fn thunk_target(raw: &str) -> Option<&str> {
    fn skip_offset(text: &str) -> Option<&str> {
        match text.as_bytes().first()? {
            b'h' => text.split_once('_').map(|(_, rest)| rest),
            b'v' => text.splitn(3, '_').nth(2),
            _ => None,
        }
    }
    let offsets = raw.strip_prefix("_ZT")?;
    match offsets.strip_prefix('c') {
        Some(covariant) => skip_offset(skip_offset(covariant)?),
        None => skip_offset(offsets),
    }
}

/// Drops parameters, template arguments, qualifiers, ABI tags and anonymous namespaces.
pub(crate) fn simplify(mut text: &str) -> String {
    let mut name = String::with_capacity(text.len());
    while let Some(next) = text.chars().next() {
        if let Some(rest) = text.strip_prefix("(anonymous namespace)::") {
            text = rest;
        } else if let Some(operator) = OPERATORS.iter().find(|o| ends_with_keyword(&name) && text.starts_with(**o)) {
            name.push_str(operator);
            text = &text[operator.len()..];
        } else if next == '<' || next == '(' || text.starts_with("[abi:") {
            name.truncate(name.trim_end().len());
            text = split_bracket(text).1;
            text = skip_qualifiers(text);
        } else if next == ' ' && ends_segment(skip_qualifiers(text)) {
            // The demangler keeps the qualifiers of a local class's method, and so of a lambda, without its parameters.
            text = skip_qualifiers(text);
        } else {
            name.push(next);
            text = &text[next.len_utf8()..];
        }
    }
    name
}

fn skip_qualifiers(mut text: &str) -> &str {
    while let Some(rest) = QUALIFIERS.iter().find_map(|qualifier| text.strip_prefix(qualifier)) {
        text = rest;
    }
    text
}

fn ends_segment(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with("::")
}

fn ends_with_keyword(name: &str) -> bool {
    name.strip_suffix("operator").is_some_and(|before| before.is_empty() || before.ends_with(':'))
}

/// Template arguments can hold expressions with unpaired angle brackets, so they are dropped by structure.
#[derive(Default)]
struct WithoutTemplateArguments {
    text: String,
    written: usize,
    depth_in_arguments: usize,
}

impl DemangleWrite for WithoutTemplateArguments {
    fn push_demangle_node(&mut self, node: DemangleNodeType) {
        if self.depth_in_arguments > 0 || node == DemangleNodeType::TemplateArgs {
            self.depth_in_arguments += 1;
        }
    }

    fn pop_demangle_node(&mut self) {
        self.depth_in_arguments = self.depth_in_arguments.saturating_sub(1);
    }

    fn write_string(&mut self, text: &str) -> fmt::Result {
        self.written += text.len();
        if self.depth_in_arguments == 0 {
            self.text.push_str(text);
        }
        if self.written > LONGEST_DEMANGLING { Err(fmt::Error) } else { Ok(()) }
    }
}
