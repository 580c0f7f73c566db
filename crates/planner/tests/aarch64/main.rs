//! The plans for Arm, read back by a decoder that shares no code with ours.

#![cfg(target_arch = "aarch64")]

mod equivalence;
mod generated;
mod system;
