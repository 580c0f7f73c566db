//! Internal to slowcall: the code that runs inside the profiled process.
//!
//! It is built as a shared library of its own, without std. Any function of the C library may be hooked, so once it has
//! started it calls none, and it never allocates from the program's heap.
//!
//! A call takes one of two ways. The hand-written stubs in `x86_64::fast` handle the common case, and hand everything
//! else, unchanged, to `enter` and `leave`.

#![no_std]

mod callbacks;
mod capture;
mod chunk;
mod clock;
mod command;
mod enter;
mod exec;
mod explain;
mod explore;
mod first;
mod frames;
mod injected;
mod known_pages;
mod leave;
mod link;
mod link_map;
mod listeners;
mod memory;
mod modules;
mod own_stack;
mod probes;
mod process;
mod recipes;
mod recording;
mod restrictions;
mod sampler;
mod site;
mod stacks;
mod start;
mod supervisor;
mod thread;
mod x86_64;
