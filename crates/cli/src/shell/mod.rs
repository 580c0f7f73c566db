//! slowcall as a process: what it inherits from the shell that started it, and what it gives back.

pub mod failure;
pub mod limits;
pub mod output;
pub mod signals;
