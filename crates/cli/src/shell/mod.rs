//! slowcall as a process: what it inherits from the shell that started it, and what it gives back.

pub mod failure;
pub mod inherited;
pub mod limits;
pub mod log;
pub mod output;
pub mod path;
pub mod signals;
