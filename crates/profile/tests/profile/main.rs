//! The profile crate through its public interface.

mod fixtures;
mod histogram;
mod hostile;
mod json;
mod one_call;
#[cfg(unix)]
mod save;
mod select;
mod text;
mod views;
