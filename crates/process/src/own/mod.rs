//! This very process, for the library: its modules, its agent, and patching it while its threads run.

mod agent;
mod helper;
mod modules;
mod patching;

pub use agent::LocalAgent;
pub use modules::own_image;
