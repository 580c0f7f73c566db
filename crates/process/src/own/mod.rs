//! This very process.

mod agent;
mod patching;

pub use agent::LocalAgent;
pub use patching::own_image;
