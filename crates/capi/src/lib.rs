//! slowcall for C. `include/slowcall.h` documents every function, and says what its pointers must be.

#![allow(clippy::missing_safety_doc, reason = "the header says it")]

mod export;
mod frames;
mod handles;
#[cfg(feature = "hooks")]
mod profiler;
mod status;
mod text;
