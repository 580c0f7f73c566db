//! What attaching knows of a process's C library, loader and allocator.

pub mod allocator;
mod padding;
mod parts;
mod signal_safe;

pub use padding::Padding;
pub use parts::{ID_CHANGE_SIGNAL, Libc, Need};
pub use signal_safe::is_signal_safe;
