//! Tells a thread's idle waits from those that belong to its work. It is pure: it sees no memory and no clock.

pub mod request_line;
pub mod role;
pub mod routine;
#[cfg(test)]
mod tests;
