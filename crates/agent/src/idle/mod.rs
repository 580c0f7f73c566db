//! Tells a thread's idle waits from those that belong to its work. It reads no clock, and none of the program's memory.

pub mod request_line;
pub mod role;
pub mod routine;
pub mod shortcut;
#[cfg(test)]
mod tests;
