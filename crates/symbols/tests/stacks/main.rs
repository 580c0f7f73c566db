//! Walks the stacks of real programs, and names their frames.

mod blocked;
mod running;
mod sources;
mod target;
