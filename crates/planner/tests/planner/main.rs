//! The planner's output is executed, disassembled, and checked against the system's libraries.

#![cfg(target_arch = "x86_64")]

mod bad_input;
mod disassembly;
mod equivalence;
mod fixture;
mod generated;
mod hazards;
mod machine;
mod studies;
mod system;
