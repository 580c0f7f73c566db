//! Another process, for `attach`: checking it, loading its agent, giving that commands, and patching it.

mod agent;
pub mod checks;
mod commands;
mod load;
mod network;
mod patching;

pub use agent::Remote;
