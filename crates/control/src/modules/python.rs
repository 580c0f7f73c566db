//! The Python interpreter in a module, if there is one.

use std::ops::Range;

use slowcall_cpython::{self as cpython, Unreadable, Version};
use slowcall_symbols::Module;

/// A CPython whose layout is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Python {
    /// Which it is.
    pub version: Version,
    /// The addresses of `_PyRuntime` in the file.
    pub runtime: Range<u64>,
}

impl Python {
    pub(super) fn of(module: &Module) -> Option<Result<Self, Unreadable>> {
        // Nearly every module lacks even the names, which is far quicker to tell.
        if !module.mentions("PyEval_EvalFrame") && !module.mentions("pypy_") {
            return None;
        }
        let export = |name: &str| module.exported_extent(name).map(|extent| extent.start);
        let read = |address| Some(u32::from_ne_bytes(*module.bytes_from(address)?.first_chunk()?));
        Some(match cpython::recognise(export, read)? {
            Ok(version) => Ok(Self { version, runtime: module.exported_extent(cpython::RUNTIME)? }),
            Err(unreadable) => Err(unreadable),
        })
    }
}
