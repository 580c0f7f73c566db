//! Reads a process's seccomp filters, and runs them on system calls before it is given any.
//!
//! The agent's calls are known, and are checked beforehand. Those of the loader and the allocator vary, so each is
//! checked as a borrowed thread makes it.

mod access;
mod filters;
mod needs;

pub use access::Access;
pub use filters::Filters;
pub use needs::{Allowed, check, forbids_loading, name_of};
