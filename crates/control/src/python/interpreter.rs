//! Finds the interpreter among a process's modules.

use slowcall_cpython::{Unreadable, Version};
use slowcall_protocol::Probe;
use slowcall_protocol::python::Symbol;

use crate::glibc::{ProbeArgument, ProbePoint};
use crate::modules::{Image, Loaded, Object};

/// Any of them may have been inlined where it matters, and one call after the interpreter has started is enough.
const PROBED: [&str; 4] = ["PyImport_ImportModule", "PyEval_EvalCode", "Py_RunMain", "Py_FinalizeEx"];

/// A module that is a Python which slowcall can hook.
#[derive(Clone, Copy)]
pub(super) struct Interpreter {
    pub loaded: Loaded,
    pub version: Version,
}

impl Interpreter {
    /// The first Python in load order, whose symbols hide those of any other. The error names it, and says what is wrong.
    pub fn of(image: &Image) -> Option<(Loaded, Result<Self, String>)> {
        let (loaded, version) = image.0.iter().find_map(|&loaded| Some((loaded, version_of(loaded.object)?)))?;
        let refusal = |unreadable| {
            format!(
                "{} is {unreadable}, so its Python functions were not hooked. `py:` needs {}.",
                loaded.module().name(),
                Unreadable::SUPPORTED
            )
        };
        Some((loaded, version.map(|version| Self { loaded, version }).map_err(refusal)))
    }

    /// Before 3.11.4, a subscript that has been specialised calls `__getitem__` past the frame evaluator.
    pub fn hides_subscripts(&self) -> bool {
        self.version < Version(0x030b_0400)
    }

    /// The run-time address of an export.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.loaded.module().exported_extent(name).map(|extent| self.loaded.locate(extent.start).0)
    }

    /// The address of each [`Symbol`]. The error is the name of one that it lacks.
    pub fn symbols(&self) -> Result<[u64; Symbol::COUNT], &'static str> {
        let mut addresses = [0; Symbol::COUNT];
        for (address, names) in addresses.iter_mut().zip(Symbol::NAMES) {
            *address = names.iter().find_map(|name| self.address_of(name)).ok_or(names[0])?;
        }
        Ok(addresses)
    }
}

fn version_of(object: &Object) -> Option<Result<Version, Unreadable>> {
    Some(object.python()?.clone().map(|python| python.version))
}

/// The functions by which the agent learns that an interpreter in this module has started.
pub(crate) fn probes(object: &Object) -> Vec<ProbePoint> {
    if !matches!(version_of(object), Some(Ok(_))) {
        return Vec::new();
    }
    let argument = ProbeArgument::Number(0);
    let point =
        |(index, entry): (usize, u64)| ProbePoint { name: PROBED[index], entry, probe: Probe::Python, argument };
    object.module.exported(&PROBED).into_iter().map(point).collect()
}
