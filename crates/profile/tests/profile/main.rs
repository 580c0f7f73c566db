//! The profile crate through its public interface.

mod fixtures;
mod histogram;
mod hostile;
mod json;
#[cfg(unix)]
mod save;
mod select;
mod text;
