//! Takes values from the program during a call: arguments, texts, readings of samplers and the answers of callbacks.

pub mod callbacks;
mod containers;
mod explore;
pub mod memory;
pub mod recipe;
pub mod sampler;
pub mod text;
mod value;
