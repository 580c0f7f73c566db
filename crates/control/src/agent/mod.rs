//! The agent as a controller sees it: its file, the memory that it records into, and how it is given commands.

mod file;
mod recording;
mod system;

use std::io;
use std::os::fd::BorrowedFd;

pub use file::{AGENT_LIBRARY, agent_file, empty_agent_file, fill_agent_file};
pub use recording::Recording;
use slowcall_protocol::Command;
pub use system::check_preloading;

/// An agent in some process.
pub trait Agent {
    /// Has the agent carry out a command, and gives its reply.
    fn execute(&mut self, command: &Command, file: Option<BorrowedFd>) -> io::Result<Vec<u64>>;

    /// The same for a command that has no reply and needs no lock of the program's. It may wait for the next
    /// [`Self::execute`], which then reports any failure.
    fn post(&mut self, command: &Command) -> io::Result<()> {
        self.execute(command, None).map(drop)
    }
}
