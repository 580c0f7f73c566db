//! Unwinds samples as they are taken. Their frames are named only for a report.

mod jit;
mod modules;
mod place;
mod python;
mod unwinder;

use std::sync::Arc;

pub use self::jit::{MapProblem, Runtime, Unnamed, start_of};
pub use self::place::Place;
pub use self::python::{PythonFrame, Reading, Witness};
pub use self::unwinder::Unwinder;

/// One frame of a stack, by the source of its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Native(Place),
    /// A JIT's code, with its entry in the perf map if it has one.
    Generated(Option<Arc<str>>),
    Python(PythonFrame),
    /// Python's garbage collector, which the next frame has set off.
    Collector,
}

impl Frame {
    pub fn place(&self) -> Option<Place> {
        match self {
            Self::Native(place) => Some(*place),
            Self::Generated(_) | Self::Python(_) | Self::Collector => None,
        }
    }
}

/// The default is a stack of which nothing is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// The indices of those that return into a gate. Each is a hooked function's, or one that it ended by jumping to.
    pub gated: Vec<usize>,
    /// It reaches the thread's outermost frame.
    pub is_complete: bool,
}

impl Stack {
    pub fn has_python(&self) -> bool {
        self.frames.iter().any(|frame| matches!(frame, Frame::Python(_)))
    }
}

/// A native stack, and where its frames lie in the thread's memory.
#[derive(Default)]
pub struct Unwound {
    pub stack: Stack,
    /// Where each frame ends. One in generated code counts as empty, and the last has none if it can't be unwound.
    return_slots: Vec<u64>,
}
