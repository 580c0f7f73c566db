//! The source languages that are told apart.

use gimli::{DwLang, constants as dw};

/// A source language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// C.
    C,
    /// C++.
    Cpp,
    /// Rust.
    Rust,
    /// Any other.
    Other,
}

impl Language {
    /// What to mark a function with so that it is not inlined.
    pub fn keep_hint(self) -> &'static str {
        match self {
            Self::C | Self::Cpp => "__attribute__((noinline))",
            Self::Rust => "#[inline(never)]",
            Self::Other => "the compiler's no-inline attribute",
        }
    }
}

pub(super) fn language_of(code: DwLang) -> Language {
    match code.static_string().and_then(|name| name.strip_prefix("DW_LANG_C")) {
        _ if code == dw::DW_LANG_Rust => Language::Rust,
        Some(dialect) if dialect.starts_with("_plus_plus") => Language::Cpp,
        Some(dialect) if dialect.bytes().all(|byte| byte.is_ascii_digit()) => Language::C,
        _ => Language::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dialect_counts_as_its_language() {
        assert_eq!([dw::DW_LANG_C11, dw::DW_LANG_C_plus_plus_14].map(language_of), [Language::C, Language::Cpp]);
    }

    #[test]
    fn a_language_that_only_starts_with_c_is_another() {
        assert_eq!(language_of(dw::DW_LANG_Cobol74), Language::Other);
    }
}
