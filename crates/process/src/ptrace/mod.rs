//! Stops threads without their noticing.

pub mod continuation;
pub mod freeze;
pub mod stopped;
pub mod tracee;
pub mod transfer;
