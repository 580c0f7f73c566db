//! Errors and the exit status that each leads to.

use std::fmt;

use super::{limits, log, output};

/// The command line is wrong.
pub const USAGE: u8 = 2;
/// slowcall itself failed.
pub const OWN: u8 = 125;
/// The program cannot be executed. Shells give this status too, and the next.
pub const NOT_EXECUTABLE: u8 = 126;
/// The program does not exist.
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
    let message = message_of(&error);
    log::step(format_args!("failed: {message}"));
    output::say(&message);
    status_of(&error)
}

fn status_of(error: &anyhow::Error) -> u8 {
    error.downcast_ref::<Failure>().map_or(OWN, |failure| failure.status)
}

fn message_of(error: &anyhow::Error) -> String {
    let mut message = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        // Some errors already quote their cause.
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    match limits::remedy(&message) {
        Some(remedy) => format!("{message}; {remedy}"),
        None => message,
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn causes_follow_their_error() {
        assert_eq!(message_of(&anyhow!("no room").context("cannot save")), "cannot save: no room");
    }

    #[test]
    fn a_quoted_cause_is_not_repeated() {
        assert_eq!(message_of(&anyhow!("no room").context("cannot save (no room)")), "cannot save (no room)");
    }

    #[test]
    fn a_limit_that_was_reached_gets_its_remedy() {
        let error = anyhow::Error::from(std::io::Error::from_raw_os_error(libc::EMFILE)).context("cannot save");
        assert!(message_of(&error).ends_with("; raise the limit on open files, `ulimit -n`"));
    }

    #[test]
    fn a_status_survives_added_context() {
        assert_eq!(status_of(&usage("bad").context("in a file")), USAGE);
    }

    #[test]
    fn any_other_error_is_slowcalls_own() {
        assert_eq!(status_of(&anyhow!("bad")), OWN);
    }
}
