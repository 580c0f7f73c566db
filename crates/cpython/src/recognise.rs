//! Tells an interpreter by what its module exports, which stripping leaves alone.

use core::fmt;

use crate::layout::Layout;
use crate::versions::{PYTHON_3_11, PYTHON_3_12, PYTHON_3_13, PYTHON_3_14};

/// The function that runs bytecode. The module that defines it is the interpreter.
pub const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// The variable from which every interpreter and thread can be reached.
pub const RUNTIME: &str = "_PyRuntime";
/// What the paths of Python's standard library and of its installed packages contain.
pub const LIBRARY_FOLDERS: [&str; 4] = ["/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"];

/// A version of CPython, as `PY_VERSION_HEX` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32);

impl Version {
    /// The 12 of 3.12.
    pub const fn minor(self) -> u8 {
        (self.0 >> 16) as u8
    }

    /// `None` for a version that slowcall can't read. Layouts still change between a version's alphas and betas.
    pub const fn layout(self) -> Option<&'static Layout> {
        if !self.is_final() {
            return None;
        }
        match self.0 >> 16 {
            0x030b => Some(&PYTHON_3_11),
            0x030c => Some(&PYTHON_3_12),
            0x030d => Some(&PYTHON_3_13),
            0x030e => Some(&PYTHON_3_14),
            _ => None,
        }
    }

    const fn is_final(self) -> bool {
        self.0 & 0xf0 == 0xf0
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, micro, _] = self.0.to_be_bytes();
        write!(out, "CPython {major}.{minor}.{micro}")
    }
}

/// A Python whose structures slowcall does not know. It displays as a noun, such as "a debug build of CPython 3.12.1".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// CPython before 3.11, which exports no version.
    Old,
    /// A later version, or a pre-release.
    Version(Version),
    /// A build without the GIL.
    FreeThreaded(Version),
    /// A build with `Py_DEBUG` or `Py_TRACE_REFS`.
    Debug(Version),
    /// Another implementation.
    PyPy,
}

impl Unreadable {
    /// What slowcall does read, for a message.
    pub const SUPPORTED: &str = "CPython 3.11 to 3.14 with the GIL";
}

impl fmt::Display for Unreadable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Old => write!(out, "CPython 3.10 or older"),
            Self::Version(version) if version.is_final() => write!(out, "{version}"),
            Self::Version(version) => write!(out, "a pre-release of {version}"),
            Self::FreeThreaded(version) => write!(out, "a free-threaded build of {version}"),
            Self::Debug(version) => write!(out, "a debug build of {version}"),
            Self::PyPy => write!(out, "PyPy"),
        }
    }
}

/// Which Python a module is, if any. A version that this gives has a [`Version::layout`].
///
/// `export` gives the address of a symbol that the module itself defines, and `read` the 32 bits at such an address.
/// Only a constant is read, so the module's file will do.
pub fn recognise(
    mut export: impl FnMut(&str) -> Option<u64>,
    read: impl FnOnce(u64) -> Option<u32>,
) -> Option<Result<Version, Unreadable>> {
    if export(EVALUATOR).is_none() {
        if export("pypy_main_startup").is_some() {
            return Some(Err(Unreadable::PyPy));
        }
        return export("PyEval_EvalFrameEx").map(|_| Err(Unreadable::Old));
    }
    let Some(address) = export("Py_Version") else {
        return Some(Err(Unreadable::Old));
    };
    let version = Version(read(address)?);
    Some(if export("_Py_DecRefShared").is_some() {
        Err(Unreadable::FreeThreaded(version))
    } else if export("_Py_NegativeRefcount").is_some() || export("PyModule_Create2TraceRefs").is_some() {
        Err(Unreadable::Debug(version))
    } else if version.layout().is_none() {
        Err(Unreadable::Version(version))
    } else {
        Ok(version)
    })
}

impl Layout {
    /// This layout with the offsets that the running interpreter publishes, if it does.
    ///
    /// `read` gives the word at an offset in [`RUNTIME`].
    pub fn as_published(mut self, mut read: impl FnMut(u64) -> Option<u64>) -> Option<Self> {
        let Some(published) = self.published else {
            return Some(self);
        };
        if read(0)?.to_ne_bytes() != *b"xdebugpy" {
            return None;
        }
        self.runtime.interpreters = read(published.interpreters)?;
        self.interpreter.next = read(published.next)?;
        self.interpreter.threads = read(published.threads)?;
        self.interpreter.gil = Some(read(published.gil)?);
        self.interpreter.collector = read(published.collector)?;
        self.interpreter.collecting = read(published.collecting)?;
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use std::string::{String, ToString};

    use super::*;

    fn name(exports: &[&str], version: u32) -> Option<Result<String, String>> {
        let found = recognise(|name| exports.contains(&name).then_some(1), |_| Some(version))?;
        Some(found.map(|version| version.to_string()).map_err(|unreadable| unreadable.to_string()))
    }

    #[test]
    fn a_supported_version_is_recognised() {
        assert_eq!(name(&[EVALUATOR, "Py_Version"], 0x030b_02f0), Some(Ok("CPython 3.11.2".into())));
    }

    #[test]
    fn a_program_that_only_uses_libpython_is_no_interpreter() {
        assert_eq!(name(&["Py_Version", RUNTIME], 0x030b_02f0), None);
    }

    #[test]
    fn any_other_python_is_named() {
        for (exports, version, expected) in [
            (&[EVALUATOR][..], 0, "CPython 3.10 or older"),
            (&[EVALUATOR, "Py_Version"], 0x030f_00f0, "CPython 3.15.0"),
            (&[EVALUATOR, "Py_Version"], 0x030e_00b1, "a pre-release of CPython 3.14.0"),
            (&[EVALUATOR, "Py_Version", "_Py_DecRefShared"], 0x030d_01f0, "a free-threaded build of CPython 3.13.1"),
            (&[EVALUATOR, "Py_Version", "_Py_NegativeRefcount"], 0x030c_01f0, "a debug build of CPython 3.12.1"),
            (&["pypy_main_startup"], 0, "PyPy"),
        ] {
            assert_eq!(name(exports, version), Some(Err(expected.into())));
        }
    }
}
