//! Patches and restores another process.

use std::io;

use slowcall_control::Agent;
use slowcall_protocol::Command;

use super::agent::Remote;
use crate::borrow::as_tracer;
use crate::patch::{Code, Patches, Unwanted};
use crate::proc::Process;
use crate::ptrace::{Frozen, Tracee, room_for};
use crate::seccomp::Filters;
use crate::sys::Errno;

/// The code of a process whose threads are running.
struct RunningCode<'a>(&'a Tracee);

impl Code for RunningCode<'_> {
    fn read(&self, address: u64, out: &mut [u8]) -> Result<(), Errno> {
        self.0.memory.read_at(address, out)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.0.write_code(None, address, bytes)
    }
}

impl Remote {
    /// Patches every site that is wanted and is not patched yet.
    pub fn patch(&mut self) -> io::Result<()> {
        self.update_sites(Unwanted::Keep)
    }

    /// Restores the code that a recording slot had patched, and closes the recording slot.
    pub fn withdraw(&mut self, recording_slot: u64) -> io::Result<()> {
        self.post(&Command::Withdraw { recording_slot })?;
        self.update_sites(Unwanted::Restore)?;
        self.post(&Command::Supervise { contact: [0; 5], image: 0 })?;
        self.execute(&Command::CloseRecording { recording_slot }, None).map(drop)
    }

    fn update_sites(&mut self, unwanted: Unwanted) -> io::Result<()> {
        let sites = self.execute(&Command::Sites, None)?;
        let patches = Patches::prepare(&sites, &RunningCode(&self.target.tracee), unwanted)?;
        if patches.is_empty() {
            return Ok(());
        }
        as_tracer(self.process, || self.apply(&patches, unwanted))
    }

    fn apply(&self, patches: &Patches, unwanted: Unwanted) -> io::Result<()> {
        let is_leaving = unwanted == Unwanted::Restore;
        let threads = self.process.threads();
        let mut room = room_for(threads.len());
        // The process may have confined itself since it was checked.
        let confined: Vec<u32> = threads.into_iter().filter(|&tid| is_leaving && has_filter(tid)).collect();
        let frozen = Frozen::new(&self.target.tracee, None, &mut room)?;
        for thread in frozen.threads().filter(|thread| confined.contains(&thread.tid())) {
            Filters::read(thread).protect_sleep(thread)?;
        }
        if !is_leaving && self.hooks_make_calls && frozen.threads().any(|thread| thread.dispatch_selector().is_some()) {
            return Err(io::Error::other(
                "one of its threads would intercept the system calls of hooks with syscall user dispatch; pass --no-syscalls",
            ));
        }
        Ok(patches.apply(&frozen, frozen.threads())?)
    }
}

fn has_filter(tid: u32) -> bool {
    Process { pid: tid }.status("Seccomp").is_some_and(|mode| mode != "0")
}
