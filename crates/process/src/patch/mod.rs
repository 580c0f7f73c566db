//! Patches and restores a process whose threads are running. `attach` and the library both do it in these two steps:
//!
//! 1. [`Patches::prepare`] writes the generated code, which no thread can reach yet, and lists the edits.
//! 2. [`Patches::apply`] moves the stopped threads out of the way, and makes the edits.
//!
//! What is to be done is worked out from the bytes that are in memory now, so work that was cut off can be taken up.

mod apply;
mod patches;
mod prepare;

pub use patches::{Code, Patches};
pub use prepare::Unwanted;
