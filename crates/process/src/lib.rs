//! Internal to slowcall: a running process, seen from outside its threads.

// Without other processes, part of the tracer has no user.
#![cfg_attr(not(feature = "remote"), allow(dead_code, unused_imports))]
#![allow(missing_docs)]

mod arch;
#[cfg(feature = "remote")]
mod borrow;
#[cfg(feature = "remote")]
mod glibc;
#[cfg(feature = "remote")]
mod glimpse;
#[cfg(feature = "remote")]
mod inject;
mod own;
mod patch;
#[cfg(feature = "remote")]
mod proc;
mod ptrace;
#[cfg(feature = "remote")]
mod remote;
mod running;
#[cfg(feature = "remote")]
mod seccomp;
mod sys;

#[cfg(feature = "remote")]
pub use glimpse::{end_sparing, spare_for_exec, while_stopped};
pub use own::{LocalAgent, own_image};
#[cfg(feature = "remote")]
pub use proc::{Mapping, Process, numbers_in};
#[cfg(feature = "remote")]
pub use remote::{Remote, checks};
