//! What the kernel, the loader and the C library can say about this process. It knows nothing of recordings.

pub mod awaited;
pub mod clock;
pub mod connection;
pub mod known_pages;
pub mod link_map;
pub mod own_stack;
pub mod process;
pub mod program;
pub mod restrictions;
