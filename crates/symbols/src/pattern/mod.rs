//! What users write after `-f` and `--skip`.

mod glob;

use std::fmt;
use std::str::FromStr;

pub(crate) use glob::Glob;
#[cfg(feature = "elf")]
pub(crate) use glob::Token;

/// A glob on a function's name, a raw symbol or an address, optionally narrowed by `@MODULE`.
///
/// ```
/// let pattern: slowcall_symbols::Pattern = "Store::*@libshop".parse()?;
/// assert!(pattern.matches("shop::Store::handle", "libshop.so.1"));
/// assert!(!pattern.matches("shop::Store::handle", "server"));
/// # Ok::<(), slowcall_symbols::PatternError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    text: String,
    /// The name as written, without a leading `::`; for an address, its canonical spelling.
    pub(crate) name: String,
    pub(crate) glob: Glob,
    /// A leading `::` forbids leaving off path segments.
    anchored: bool,
    pub(crate) address: Option<u64>,
    pub(crate) module: Option<Glob>,
    /// The dynamic loader is searched only by a pattern that names it.
    pub(crate) names_loader: bool,
    /// What follows `py:` in the name. The whole name, which no symbol has, stays in `glob`.
    python: Option<Glob>,
}

/// Why a text is not a [`Pattern`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    /// There is neither a name nor a module.
    #[error("the pattern is empty; give a function's name, or '*' for every function")]
    Empty,
    /// Nothing follows the `@`.
    #[error("{0:?} has no module after the '@'; name a file, as in 'malloc@libc', or drop the '@'")]
    EmptyModule(String),
    /// A `[` has no `]`.
    #[error("{0:?} has a '[' that is never closed; add a ']', or write '\\[' for the character itself")]
    UnclosedClass(String),
    /// What follows the `@` is a symbol version.
    #[error("{0:?} names a symbol version; leave it off, as a name covers all its versions")]
    Version(String),
    /// It starts with `0x` and is not a 64-bit hexadecimal number.
    #[error("{0:?} is not a 64-bit hexadecimal address; write one such as '0x1234@MODULE'")]
    BadAddress(String),
    /// An address means nothing without its file.
    #[error("the address {0:?} needs its file; write it as '0x1234@MODULE'")]
    AddressWithoutModule(String),
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let (name, module) = text.split_once('@').map_or((text, None), |(name, module)| (name, Some(module)));
        if module.is_some_and(|module| ["@", "GLIBC_", "GLIBCXX_", "CXXABI_"].iter().any(|v| module.starts_with(v))) {
            return Err(PatternError::Version(text.into()));
        }
        let module = module.and_then(|path| path.rsplit('/').next());
        let unanchored = name.strip_prefix("::");
        let name = match (unanchored.unwrap_or(name), module) {
            (_, Some("")) => return Err(PatternError::EmptyModule(text.into())),
            ("", None) => return Err(PatternError::Empty),
            ("", Some(_)) => "*",
            (name, _) => name,
        };
        let address = name.strip_prefix("0x").or(name.strip_prefix("0X")).map(|hex| u64::from_str_radix(hex, 16));
        let address = address.transpose().map_err(|_| PatternError::BadAddress(text.into()))?;
        if address.is_some() && module.is_none() {
            return Err(PatternError::AddressWithoutModule(text.into()));
        }
        let name = address.map_or_else(|| name.to_owned(), |address| format!("{address:#x}"));
        let parse = |glob: &str| Glob::parse(glob).ok_or_else(|| PatternError::UnclosedClass(text.into()));
        let python = match python_part(text) {
            Some("") => return Err(PatternError::Empty),
            Some(_) => Some(parse(python_part(&name).filter(|rest| !rest.is_empty()).unwrap_or("*"))?),
            None => None,
        };
        Ok(Self {
            python,
            text: text.into(),
            glob: parse(&name)?,
            name,
            anchored: unanchored.is_some(),
            address,
            module: module.map(parse).transpose()?,
            names_loader: module.is_some_and(|module| module.trim_start_matches('*').starts_with("ld")),
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

impl Pattern {
    /// Whether a readable name, in the module with this file name, matches.
    pub fn matches(&self, name: &str, module_file_name: &str) -> bool {
        let is_dotted = self.python.is_some() || module_file_name.ends_with(".py");
        self.matches_module(module_file_name)
            && if is_dotted { self.matches_dotted(name, module_file_name) } else { self.matches_name(name) }
    }

    /// What follows `py:`, if it is for Python functions.
    pub fn python(&self) -> Option<&str> {
        python_part(&self.text)
    }

    /// A Python function's name has dots between its parts, and a script's module goes by its file's name too.
    fn matches_dotted(&self, name: &str, file_name: &str) -> bool {
        let glob = self.python.as_ref().unwrap_or(&self.glob);
        let stem = file_name.strip_suffix(".py").unwrap_or(file_name);
        // Otherwise `_*` would match all of a script.
        let is_module_hidden =
            name.starts_with("__main__.") && !self.python().unwrap_or(&self.text).starts_with("__main__");
        !is_module_hidden && glob.matches(name)
            || name.match_indices('.').any(|(at, _)| glob.matches(&name[at + 1..]))
            || name.strip_prefix("__main__.").is_some_and(|rest| glob.matches(&format!("{stem}.{rest}")))
    }

    /// Whether the pattern can match anything in the module with this file name.
    pub fn matches_module(&self, file_name: &str) -> bool {
        self.admits_file(file_name) && (self.names_loader || !is_loader_name(file_name))
    }

    /// Whether the name has wildcards. Those in the module do not count.
    pub fn is_glob(&self) -> bool {
        self.glob.has_wildcards()
    }

    pub(crate) fn matches_name(&self, name: &str) -> bool {
        // The plain comparison lets a name such as `[T]::len` be pasted from a report.
        let matches = |name: &str| self.glob.matches(name) || name == self.name;
        matches(name) || !self.anchored && name.match_indices("::").any(|(at, _)| matches(&name[at + 2..]))
    }

    /// Whether `@MODULE` is absent or matches, with or without the file's extension and version.
    pub(crate) fn admits_file(&self, file_name: &str) -> bool {
        let Some(module) = &self.module else { return true };
        let starts_version = |at: usize| file_name[at + 1..].starts_with(|next: char| next.is_ascii_digit());
        let mut stems = file_name.match_indices(['.', '-']).filter(|&(at, mark)| mark == "." || starts_version(at));
        module.matches(file_name) || stems.any(|(at, _)| module.matches(&file_name[..at]))
    }
}

/// `py::` starts a name in a C++ namespace.
fn python_part(text: &str) -> Option<&str> {
    text.strip_prefix("py:").filter(|rest| !rest.starts_with(':'))
}

pub(crate) fn is_loader_name(file_name: &str) -> bool {
    ["ld-linux", "ld-2.", "ld.so"].iter().any(|prefix| file_name.starts_with(prefix))
}
