//! The planner's output is executed, disassembled, and checked against the system's libraries.

mod bad_input;
mod disassembly;
mod equivalence;
mod fixture;
mod generated;
mod hazards;
mod machine;
mod studies;
mod system;
