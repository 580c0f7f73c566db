//! A controller's commands, and the three ways in which they arrive: by a direct call, a socket or a tracer.

pub mod conversation;
mod descriptor_channel;
mod execute;
mod injected;
mod install;
