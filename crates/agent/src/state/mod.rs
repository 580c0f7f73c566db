//! What the agent remembers: recordings, threads, hooked addresses, modules and its supervisor.

pub mod chunks;
pub mod listener_stacks;
pub mod modules;
pub mod recipes;
pub mod recording;
pub mod site;
pub mod stalls;
pub mod supervisor;
#[cfg(test)]
pub mod testing;
pub mod thread;
pub mod writers;
