//! What can go wrong when a hook is set.

use std::{fmt, io};

/// Why a hook was not set. The function is as it was.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// No function has that name. The text suggests some that do.
    NotFound(String),
    /// The function can't be hooked safely.
    CannotHook {
        /// Its name or address.
        function: String,
        /// Why, and what to do instead.
        reason: String,
    },
    /// This profiler has the function already. Its first sampler stays.
    AlreadyInstrumented(String),
    /// This listener is on the function already.
    AlreadyAttached(String),
    /// The function has a replacement already.
    AlreadyReplaced(String),
    /// A pattern, a template or a sampler's name is malformed.
    Syntax(String),
    /// The system refused something, or a limit was reached.
    System(io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound(message) | Self::Syntax(message) => formatter.write_str(message),
            Self::CannotHook { function, reason } => write!(formatter, "{function} can't be hooked: {reason}"),
            Self::AlreadyInstrumented(function) => write!(formatter, "this profiler already instruments {function}"),
            Self::AlreadyAttached(function) => write!(formatter, "this listener is already attached to {function}"),
            Self::AlreadyReplaced(function) => write!(formatter, "{function} is already replaced; revert it first"),
            Self::System(error) => write!(formatter, "hooks can't be set: {error}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}
