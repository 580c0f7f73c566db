//! Internal to slowcall: reads and writes the instructions of 64-bit Arm. It is pure, and builds on any CPU.
//!
//! It is no disassembler. It tells the classes of the encoding apart, which also gives a safe answer for an instruction
//! that is newer than this crate: every form that depends on its own address has been there from the start.

#![no_std]
#![forbid(unsafe_code)]

mod arch;

pub use arch::*;
