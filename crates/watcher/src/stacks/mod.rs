//! Unwinds samples as they are taken. Their frames are named only for a report.

mod jit;
mod modules;
mod place;
mod unwinder;

use std::sync::Arc;

pub use self::jit::{MapProblem, Runtime, Unnamed};
pub use self::place::Place;
pub use self::unwinder::Unwinder;

/// One frame of a stack, by the source of its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Native(Place),
    /// A JIT's code, with its entry in the perf map if it has one.
    Generated(Option<Arc<str>>),
}

impl Frame {
    pub fn place(&self) -> Option<Place> {
        match self {
            Self::Native(place) => Some(*place),
            Self::Generated(_) => None,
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
