//! Templates through the crate's public interface.

mod errors;
mod properties;
mod reads;
mod render;
mod rules;
mod transforms;
