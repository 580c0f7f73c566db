//! Which processes are being profiled. Shared memory can name any process, so the kernel is asked.

use std::collections::HashMap;
use std::time::Duration;

use slowcall_process::Process;

use super::rest::monotonic;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    /// It maps the recording.
    Member,
    Stranger,
    /// It has ended, or we may not look into it.
    Unknown,
}

pub struct Members {
    /// That of the recording's file.
    inode: u64,
    /// Each answer, and until when it holds.
    answers: HashMap<u32, (Membership, Duration)>,
}

impl Members {
    /// A member may execute another program, or end and leave its id to another process.
    const MEMBER_FOR: Duration = Duration::from_secs(1);
    /// A stranger may be a program whose agent is just starting.
    const STRANGER_FOR: Duration = Duration::from_millis(50);

    pub fn new(inode: u64) -> Self {
        Self { inode, answers: HashMap::new() }
    }

    /// The same as [`Members::ask`], from a recent answer if there is one.
    pub fn of(&mut self, pid: u32) -> Membership {
        let now = monotonic();
        if let Some(&(answer, _)) = self.answers.get(&pid).filter(|&&(_, until)| now < until) {
            return answer;
        }
        self.answers.retain(|_, &mut (_, until)| now < until);
        let answer = self.ask(Process { pid });
        let life = if answer == Membership::Member { Self::MEMBER_FOR } else { Self::STRANGER_FOR };
        self.answers.insert(pid, (answer, now + life));
        answer
    }

    pub fn ask(&self, process: Process) -> Membership {
        let mappings_of = |pid| Process { pid }.mappings().ok().filter(|mappings| !mappings.is_empty());
        // A main thread that has ended shows no mappings, though the other threads run on.
        let mappings = mappings_of(process.pid).or_else(|| mappings_of(*process.threads().last()?));
        let Some(mappings) = mappings else { return Membership::Unknown };
        let has_recording = mappings.iter().any(|mapping| mapping.is_recording(self.inode));
        // slowcall maps it too, and the id of any of its threads leads there.
        let is_slowcall = || Process::open(process.pid).is_ok_and(|process| process.pid == std::process::id());
        if has_recording && !is_slowcall() { Membership::Member } else { Membership::Stranger }
    }
}
