//! What `/proc` says about a running process.
//!
//! The files are parsed as bytes, since neither a thread's name nor a mapped file's has to be UTF-8.

mod mapping;
mod modules;
mod process;
mod python;

pub use mapping::Mapping;
pub use modules::without_agent;
pub use process::{Process, numbers_in};
