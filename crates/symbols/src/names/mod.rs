//! From a raw symbol to the name as written in source.

pub(crate) mod cpp;
pub(crate) mod rust;

use std::borrow::Cow;

use crate::pattern::Pattern;

const COROUTINE_FRAME: &str = ".Frame.";

/// A raw symbol's readable name, and what its mangling and suffix say about its code.
#[derive(Clone, Debug)]
pub(crate) struct Name<'a> {
    pub raw: &'a str,
    /// The raw name of the function that this is a clone of, or else `raw`.
    pub origin: &'a str,
    pub readable: Cow<'a, str>,
    pub is_rust: bool,
    pub suffix: Suffix,
}

/// What the optimiser did, as told by words such as `.isra.0`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Suffix {
    /// Blocks that their function jumps to.
    pub fragment: bool,
    /// The tail of a function, split off so that its head could be inlined.
    pub part: bool,
    /// A clone whose arguments may not follow the source.
    pub reshaped: bool,
    /// The body of a C++ coroutine, which is called each time that it is resumed.
    pub resumes: bool,
    /// Code that is no copy of the function, such as an OpenMP region or a coroutine's `.destroy`.
    foreign: bool,
}

impl<'a> Name<'a> {
    pub fn new(raw: &'a str) -> Self {
        let (stem, suffix_text) = split_suffix(raw);
        let suffix = Suffix::parse(suffix_text);
        let rust_name = rust::readable(stem);
        let is_rust = rust_name.is_some();
        let readable = match rust_name.or_else(|| cpp::readable(stem)) {
            Some(name) if suffix.foreign => Cow::Owned(name + suffix_text),
            Some(name) => Cow::Owned(name),
            None => Cow::Borrowed(if suffix.foreign { raw } else { stem }),
        };
        Self { raw, origin: if suffix.foreign { raw } else { stem }, readable, is_rust, suffix }
    }

    pub fn is_clone(&self) -> bool {
        self.origin.len() < self.raw.len()
    }

    pub fn is_matched_by(&self, pattern: &Pattern) -> bool {
        let names_body = || {
            let suffix = &self.raw[self.origin.len()..];
            pattern.name.contains('.') && pattern.matches_name(&format!("{}{suffix}", self.readable))
        };
        pattern.matches_name(&self.readable) || matches_raw(pattern, self.raw) || self.suffix.resumes && names_body()
    }
}

/// A glob is tried on raw symbols only if it looks like one: `*Order*` must not match through a parameter's type.
pub(crate) fn matches_raw(pattern: &Pattern, raw: &str) -> bool {
    let looks_raw = pattern.name.starts_with("_Z") || pattern.name.starts_with("_R") || pattern.name.contains('.');
    looks_raw && (pattern.glob.matches(raw) || clone_origin(raw).is_some_and(|origin| pattern.glob.matches(origin)))
}

/// The raw name of the function that `raw` is a clone of.
pub(crate) fn clone_origin(raw: &str) -> Option<&str> {
    let (stem, suffix) = split_suffix(raw);
    (!suffix.is_empty() && !Suffix::parse(suffix).foreign).then_some(stem)
}

fn split_suffix(raw: &str) -> (&str, &str) {
    // gcc passes a coroutine's body a frame, and the mangled name of that type has a dot of its own.
    let frame_end =
        || raw.rfind(COROUTINE_FRAME).filter(|_| raw.starts_with("_Z")).map(|at| at + COROUTINE_FRAME.len() - 1);
    let first_dot = || raw.find('.').filter(|&dot| dot > 0);
    raw.split_at(rust::legacy_length(raw).or_else(frame_end).or_else(first_dot).unwrap_or(raw.len()))
}

impl Suffix {
    fn parse(text: &str) -> Self {
        let mut suffix = Self::default();
        for word in text.split('.').filter(|word| !word.bytes().all(|byte| byte.is_ascii_digit())) {
            match word {
                "cold" | "__part" | "eh" => suffix.fragment = true,
                "part" => suffix = Self { part: true, reshaped: true, ..suffix },
                "resume" | "actor" => suffix = Self { resumes: true, part: true, reshaped: true, ..suffix },
                "constprop" | "isra" | "clone" | "specialized" | "argelim" | "argprom" => suffix.reshaped = true,
                "llvm" | "lto_priv" | "localalias" | "__uniq" | "ifunc" => {}
                // ThinLTO may write its hash in hexadecimal.
                _ if text.contains(".llvm.") && word.bytes().all(|byte| byte.is_ascii_hexdigit()) => {}
                _ => suffix.foreign = true,
            }
        }
        suffix
    }
}

/// Splits `text`, which starts with an opening bracket, into what the bracket holds and what follows its partner.
fn split_bracket(text: &str) -> (&str, &str) {
    let mut depth = 0_usize;
    for (at, next) in text.char_indices() {
        match next {
            '<' | '(' | '[' => depth += 1,
            '>' if text[..at].ends_with('-') => {}
            '>' | ')' | ']' if depth == 1 => return (&text[1..at], &text[at + 1..]),
            '>' | ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    (&text[1..], "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readable(raw: &str) -> String {
        Name::new(raw).readable.into_owned()
    }

    #[test]
    fn a_lambda_has_one_name_whether_or_not_it_is_mutable() {
        assert_eq!(readable("_ZZ4mainENKUliE_clEi"), "main::{lambda#1}::operator()");
        assert_eq!(readable("_ZZ4mainENUliE_clEi"), "main::{lambda#1}::operator()");
    }

    #[test]
    fn a_local_class_s_method_loses_its_qualifiers() {
        assert_eq!(readable("_ZZ4mainENVKR5Local3getEv"), "main::Local::get");
    }

    #[test]
    fn a_conversion_keeps_the_const_of_its_type() {
        assert_eq!(readable("_ZNK4TextcvPKcEv"), "Text::operator char const*");
    }

    #[test]
    fn a_coroutine_s_body_is_named_after_the_coroutine() {
        for raw in ["_Z5fetchi.resume", "_Z5fetchi.actor", "_Z5fetchPZ5fetchiE15_Z5fetchi.Frame.actor"] {
            let name = Name::new(raw);
            assert_eq!((&*name.readable, name.suffix.resumes), ("fetch", true), "{raw}");
        }
    }

    #[test]
    fn a_coroutine_s_body_can_be_asked_for_alone() {
        let pattern = "fetch.resume".parse().unwrap();
        assert!(Name::new("_Z5fetchi.resume").is_matched_by(&pattern));
        assert!(!Name::new("_Z5fetchi").is_matched_by(&pattern));
    }

    #[test]
    fn the_code_that_destroys_a_coroutine_is_another_function() {
        assert_eq!(readable("_Z5fetchPZ5fetchiE15_Z5fetchi.Frame.destroy"), "fetch.destroy");
    }

    #[test]
    fn a_clone_has_its_function_s_name_but_not_its_arguments() {
        let name = Name::new("store.constprop.0.isra.0");
        assert_eq!((&*name.readable, name.suffix.reshaped), ("store", true));
    }
}
