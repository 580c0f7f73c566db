//! Errors and the exit status that each leads to.

use std::fmt;

use crate::shell::{limits, output};

/// The command line is wrong.
pub const USAGE: u8 = 2;
/// slowcall itself failed.
pub const OWN: u8 = 125;
pub const NOT_EXECUTABLE: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// An error whose status is not [`OWN`].
#[derive(Debug)]
struct Failure {
    status: u8,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

pub fn with_status(status: u8, message: impl fmt::Display) -> anyhow::Error {
    Failure { status, message: message.to_string() }.into()
}

pub fn usage(message: impl fmt::Display) -> anyhow::Error {
    with_status(USAGE, message)
}

/// Prints an error, and gives the status to exit with.
pub fn report(error: anyhow::Error) -> u8 {
    let mut message = String::new();
    // Some errors already quote their cause.
    for cause in error.chain().map(ToString::to_string) {
        if !message.contains(&cause) {
            message += if message.is_empty() { "" } else { ": " };
            message += &cause;
        }
    }
    if let Some(remedy) = limits::remedy(&message) {
        message = format!("{message}; {remedy}");
    }
    output::say(&message);
    error.downcast_ref::<Failure>().map_or(OWN, |failure| failure.status)
}
