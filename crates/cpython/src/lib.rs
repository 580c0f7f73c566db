//! Internal to slowcall: the layouts of CPython's structures as plain data, and how to tell which one a module has.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(test)]
extern crate std;

pub mod hooks;
pub mod layout;
mod lines;
mod recognise;
mod versions;

pub use layout::Layout;
pub use lines::line_at;
pub use recognise::{EVALUATOR, LIBRARY_FOLDERS, RUNTIME, Unreadable, Version, recognise};
