//! The reply to [`crate::Command::OpenRecording`].

use core::fmt;

use crate::numbered;

numbered! {
    /// Why the agent could not open a recording.
    OpenFailure {
        /// The command got no reply that can be read.
        NoAnswer,
        /// The recording's descriptor did not arrive.
        NoDescriptor,
        /// The process has a supervisor's recording already.
        AlreadySupervised,
        /// Every recording slot is in use.
        NoFreeSlot,
        /// Threads that have not run since still hold on to too many closed recordings.
        TooManyClosed,
        /// Memory could not be mapped.
        OutOfMemory,
        /// The recording does not have the agent's layout.
        OtherLayout,
    }
}

/// Stands where the recording slot would, before a failure.
const FAILED: u64 = u64::MAX;

impl OpenFailure {
    /// Appends the recording slot, or the failure, to a reply.
    pub fn write_reply(outcome: Result<usize, Self>, out: &mut impl Extend<u64>) {
        match outcome {
            Ok(recording_slot) => out.extend([recording_slot as u64]),
            Err(failure) => out.extend([FAILED, failure as u64]),
        }
    }

    /// Reads that back.
    pub fn read_reply(reply: &[u64]) -> Result<u64, Self> {
        match *reply {
            [FAILED, code] => Err(Self::from_word(code).unwrap_or(Self::NoAnswer)),
            [recording_slot] => Ok(recording_slot),
            _ => Err(Self::NoAnswer),
        }
    }
}

impl fmt::Display for OpenFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NoAnswer => "its agent did not answer",
            Self::NoDescriptor => "it had no free descriptor (raise its limit on open files, `ulimit -n`)",
            Self::AlreadySupervised => "another slowcall is profiling it",
            Self::NoFreeSlot => "it has no room for another recording",
            Self::TooManyClosed => {
                "its idle threads still hold too many earlier recordings; let them run, or restart it"
            }
            Self::OutOfMemory => "it could not map the recording (lower --memory, or raise `ulimit -v`)",
            Self::OtherLayout => "it has the agent of another version of slowcall",
        })
    }
}

impl core::error::Error for OpenFailure {}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::OpenFailure;

    fn round_trip(outcome: Result<usize, OpenFailure>) -> Result<u64, OpenFailure> {
        let mut reply = Vec::new();
        OpenFailure::write_reply(outcome, &mut reply);
        OpenFailure::read_reply(&reply)
    }

    #[test]
    fn slot_zero_is_a_success() {
        assert_eq!(round_trip(Ok(0)), Ok(0));
    }

    #[test]
    fn a_failure_keeps_its_reason() {
        assert_eq!(round_trip(Err(OpenFailure::OutOfMemory)), Err(OpenFailure::OutOfMemory));
    }

    #[test]
    fn an_empty_reply_is_no_answer() {
        assert_eq!(OpenFailure::read_reply(&[]), Err(OpenFailure::NoAnswer));
    }
}
