//! Which function is meant.

use slowcall_control::{Image, no_match};
use slowcall_symbols::{Function, Pattern};

use super::Error;

/// A function: by a pattern as on the command line, such as `"Store::handle"` or `"malloc@libc"`, or by its address,
/// such as `handle as *const ()`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Every function that the pattern matches, in the modules that are loaded now.
    Name(String),
    /// The function that starts there.
    Address(usize),
}

impl From<&str> for Target {
    fn from(pattern: &str) -> Self {
        Self::Name(pattern.to_owned())
    }
}

impl From<String> for Target {
    fn from(pattern: String) -> Self {
        Self::Name(pattern)
    }
}

impl From<usize> for Target {
    fn from(address: usize) -> Self {
        Self::Address(address)
    }
}

impl<T> From<*const T> for Target {
    fn from(address: *const T) -> Self {
        Self::Address(address as usize)
    }
}

impl Target {
    /// The functions that it stands for, each with the index of its module. There is at least one.
    pub(super) fn resolve(&self, image: &Image) -> Result<Vec<(usize, Function)>, Error> {
        let pattern: Pattern = match self {
            Self::Name(text) => text.parse().map_err(|error| Error::Syntax(format!("{error}")))?,
            &Self::Address(address) => {
                let refuse = |reason| Error::CannotHook {
                    function: format!("{address:#x}"),
                    reason: format!("{reason}; give the address of a function in the program or a library"),
                };
                return Ok(vec![image.function_at(address as u64).map_err(refuse)?]);
            }
        };
        let modules: Vec<_> = image.0.iter().map(|loaded| &loaded.object.module).collect();
        let mut found = Vec::new();
        for (index, module) in modules.iter().enumerate() {
            let functions = module.select(std::slice::from_ref(&pattern), &[]);
            found.extend(functions.into_iter().map(|function| (index, function)));
        }
        if found.is_empty() { Err(Error::NotFound(no_match(&pattern, &modules))) } else { Ok(found) }
    }
}
