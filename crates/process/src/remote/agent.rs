//! Another process's agent, reached by borrowing one of its threads for each command.

use std::collections::VecDeque;

use anyhow::Result;
use slowcall_control::Image;

use super::checks;
use crate::borrow::Target;
use crate::proc::{Process, without_agent};
use crate::seccomp;

pub struct Remote {
    pub process: Process,
    /// The device and inode of its program.
    pub program: Option<(u64, u64)>,
    /// Whether to go ahead under a seccomp filter that can't be read.
    pub trusts_seccomp: bool,
    /// Whether its hooks are going to make system calls.
    pub hooks_make_calls: bool,
    pub(super) target: Target,
    /// The agent's entry point, once it is loaded.
    pub(super) entry: u64,
    /// The words of the commands that wait for the next borrowed thread.
    pub(super) posted: VecDeque<Vec<u64>>,
}

impl Remote {
    pub fn open(process: Process, trusts_seccomp: bool) -> Result<Self> {
        let target = Target::open(process, checks::open_memory(process)?, trusts_seccomp)?;
        let program = checks::program_of(process);
        Ok(Self {
            process,
            program,
            trusts_seccomp,
            hooks_make_calls: false,
            target,
            entry: 0,
            posted: VecDeque::new(),
        })
    }

    /// For one of many processes, which must not keep the rest waiting while it sleeps in an unfit place.
    pub fn be_impatient(&mut self) {
        self.target.is_impatient = true;
    }

    /// As [`Process::image`] was when this was opened, or when the agent was loaded.
    pub fn image(&self) -> Image {
        without_agent(&self.target.modules.0)
    }

    /// Whether it has neither ended nor executed another program.
    pub fn is_running(&self) -> bool {
        self.target.is_running()
    }

    /// Fails if the agent could get the process killed, or could not work.
    pub fn check_seccomp(&self) -> Result<seccomp::Allowed> {
        seccomp::check(&self.target.filters()?, self.process.pid, self.hooks_make_calls)
    }
}
