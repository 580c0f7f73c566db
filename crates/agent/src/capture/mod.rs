//! Takes values from the program during a call: arguments, texts, readings of samplers and the answers of callbacks.

pub mod callbacks;
mod explore;
pub mod memory;
pub mod recipe;
pub mod sampler;
pub mod text;
