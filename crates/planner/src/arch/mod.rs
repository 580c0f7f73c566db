//! Everything that depends on the CPU. Each CPU has a folder that offers the same names, and that gives
//! [`Image`](crate::Image) the methods to which [`Planner`](crate::Planner) passes its questions.

mod x86_64;

pub(crate) use x86_64::{ABORT_SIGNATURE, RELATIVE_RELOCATION, Scan, Survey, choose};
pub use x86_64::{Prologue, load_decoder};
