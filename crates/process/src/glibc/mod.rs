//! What attaching knows of a process's C library, loader and allocator.

pub mod allocator;
mod padding;
mod parts;

pub use padding::Padding;
pub use parts::{ID_CHANGE_SIGNAL, Libc, Need};
