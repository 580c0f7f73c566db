//! Internal to slowcall: the code that runs inside the profiled process.
//!
//! It is built as a shared library of its own, without std. Any function of the C library may be hooked, so once it has
//! started it calls none, and it never allocates from the program's heap. Only `python` differs, and says how.
//!
//! A call takes one of two ways. The hand-written stubs in `arch` handle the common case, and hand everything else,
//! unchanged, to `events::Hooks`.
//!
//! Each folder imports only those before it in this list: `idle`, `os`, `arch`, `state`, `capture`, `call`,
//! `stalls`, `python`, `commands`, `events` and `boot`.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(test, allow(dead_code, unused_imports, unused_macros, reason = "`boot` is what uses the rest"))]

mod arch;
#[cfg(not(test))]
mod boot;
mod call;
mod capture;
mod commands;
mod events;
mod idle;
mod os;
mod python;
mod stalls;
mod state;
