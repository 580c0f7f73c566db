//! Has an agent add the hooks that a process lacks, and keeps a ledger of what became of them.

mod apply;
mod frames;
mod functions;
mod gil;
mod ledger;
mod module;
mod pages;
mod spans;
#[cfg(test)]
mod tests;

use std::io;

pub use apply::Placed;
pub(crate) use apply::apply;
pub(crate) use ledger::Ledger;
use slowcall_record::Recorder;

use crate::agent::Agent;
use crate::modules::{Image, Loaded};
use crate::spec::Request;

/// The state of the process that is to be hooked, which decides who writes the patches.
pub enum Occasion<'a> {
    /// It is about to run its first constructor. The agent writes the patches.
    Start(&'a mut dyn Agent),
    /// Its loader has mapped new modules, and has yet to relocate them. The agent writes the patches.
    Load(&'a mut dyn Agent),
    /// Its threads may be running the code that is to be patched. The controller writes the patches.
    Running(&'a mut dyn RunningProcess),
}

/// A process that a controller patches while its threads run.
pub trait RunningProcess {
    /// Its agent.
    fn agent(&mut self) -> &mut dyn Agent;

    /// Writes the patches that its agent has been given.
    fn write_patches(&mut self) -> io::Result<()>;

    /// The start and the end of each mapping of a file that is not in `image`. `None` if those are not known, or if
    /// the process's modules are no longer the image's.
    fn other_mapped_files(&mut self, image: &Image) -> io::Result<Option<Vec<u64>>>;
}

impl Occasion<'_> {
    pub(crate) fn agent(&mut self) -> &mut dyn Agent {
        match self {
            Self::Start(agent) | Self::Load(agent) => *agent,
            Self::Running(process) => process.agent(),
        }
    }
}

/// What a process has, and where its calls are to be recorded.
#[derive(Clone, Copy, Debug)]
pub struct Installation<'a> {
    /// The process's modules.
    pub image: &'a Image,
    /// Those that got their hooks from an earlier installation.
    pub installed: &'a [Loaded],
    /// Functions to hook beside those that the spec names.
    pub requests: &'a [Request],
    /// The agent's slot for the recording.
    pub recording_slot: u64,
    /// The recording's memory. Listeners need none, since nothing is timed for them.
    pub recorder: Option<&'a Recorder<'a>>,
}
