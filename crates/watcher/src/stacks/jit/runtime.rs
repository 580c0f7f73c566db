//! The runtimes that can write a perf map, known by what their modules export.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use slowcall_control::{Object, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    Node,
    /// In any other program.
    V8,
    Jvm,
    DotNet,
    /// CPython from 3.12.
    Python,
}

/// The first that fits decides.
const EXPORTS: [(&str, Runtime); 5] = [
    ("_ZN4node5StartEiPPc", Runtime::Node),
    ("_ZN2v87Isolate10GetCurrentEv", Runtime::V8),
    ("AsyncGetCallTrace", Runtime::Jvm),
    ("coreclr_execute_assembly", Runtime::DotNet),
    ("PyUnstable_WritePerfMapEntry", Runtime::Python),
];

impl Runtime {
    /// The one that a module holds.
    pub fn of(object: &'static Object) -> Option<Self> {
        static KNOWN: LazyLock<Mutex<HashMap<usize, Option<Runtime>>>> = LazyLock::new(Mutex::default);
        *lock(&KNOWN).entry(std::ptr::from_ref(object).addr()).or_insert_with(|| {
            // Nearly every module lacks even the names, which is far quicker to tell.
            EXPORTS.iter().find(|(name, _)| object.module.mentions(name))?;
            let found = object.module.exported(&EXPORTS.map(|(name, _)| name));
            found.into_iter().map(|(index, _)| index).min().map(|index| EXPORTS[index].1)
        })
    }

    pub fn is_v8(self) -> bool {
        matches!(self, Self::Node | Self::V8)
    }
}
