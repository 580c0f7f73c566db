//! Another process's agent, reached by borrowing one of its threads for each command.

mod allocator;
mod borrow;
pub mod checks;
mod libc_parts;
mod load;
mod safe_point;
pub mod seccomp;
mod spare;

use std::cell::Cell;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use crate::inject::injection::{Borrowed, Call, Outcome, TRAMPOLINE};
use crate::patch::{Code, Patches};
use crate::ptrace::freeze::Frozen;
use crate::ptrace::tracee::Tracee;
use crate::sys::Descriptor;
use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use slowcall_control::{Agent, Image};
use slowcall_protocol::{Command, Injected};

use self::borrow::Need;
use self::libc_parts::Libc;
use self::seccomp::Filters;
use crate::procfs::Process;

const WORD: usize = size_of::<u64>();
const REQUEST_WORDS: usize = size_of::<Injected>() / WORD;
const NO_ANSWER: u64 = u64::MAX;
/// Room for the records of some hundred sites. Pages that are not touched cost nothing.
const USUAL_REPLY_WORDS: usize = 16 << 10;

pub struct Remote {
    pub process: Process,
    pub program: Option<(u64, u64)>,
    /// Whether to go ahead under a seccomp filter that can't be read.
    pub trusts_seccomp: bool,
    /// Whether its hooks are going to make system calls.
    pub hooks_make_calls: bool,
    /// It stays that of the program that was running when it was opened.
    pub(crate) memory: File,
    pub(crate) tracee: Tracee,
    pub(crate) modules: Image,
    pub(crate) libc: Libc,
    /// Executable bytes for our use: two runs for a borrowed thread, and one for a continuation until there is an agent.
    pub(crate) spare: [u64; 3],
    /// The agent's entry point, once it is loaded.
    pub(crate) entry: u64,
    /// The thread to try first.
    pub(crate) last_borrowed: Cell<Option<u32>>,
}

/// What came of a command.
enum Reply {
    Whole(Vec<u64>),
    /// It needs room for this many words. Only a command that changes nothing can have such a reply.
    TooLong(usize),
}

impl Remote {
    pub fn open(process: Process, trusts_seccomp: bool) -> Result<Self> {
        let memory = checks::open_memory(process)?;
        let modules = Image(process.modules()?);
        let libc = Libc::find(&modules, &memory)?;
        let spare = spare::find(&modules).context("its code leaves no room to call into it; use `slowcall run`")?;
        // SAFETY: `pidfd_open` only makes a descriptor. Each of the three is new, and nothing else has it.
        let tracee = unsafe {
            let pidfd = Errno::result(libc::syscall(libc::SYS_pidfd_open, process.pid, 0))?;
            Tracee {
                pidfd: Some(Descriptor::own(pidfd as i32)),
                tasks: Descriptor::own(File::open(process.path("task"))?.into_raw_fd()),
                memory: Descriptor::own(memory.try_clone()?.into_raw_fd()),
                continuation: spare[2],
            }
        };
        Ok(Self {
            process,
            program: checks::program_of(process),
            trusts_seccomp,
            hooks_make_calls: false,
            memory,
            tracee,
            modules,
            libc,
            spare,
            entry: 0,
            last_borrowed: Cell::new(None),
        })
    }

    /// After an exit or an exec, the old program's memory reads as empty.
    pub fn is_running(&self) -> bool {
        self.memory.read_exact_at(&mut [0], self.libc.trampoline).is_ok()
    }

    /// Before glibc 2.34 libpthread has a trampoline of its own, so this goes by the code.
    pub(crate) fn is_signal_trampoline(&self, address: u64) -> bool {
        let mut code = [0; TRAMPOLINE.len()];
        self.memory.read_exact_at(&mut code, address).is_ok() && code == TRAMPOLINE
    }

    /// Carries out a command, unless a lock that it needs is taken.
    fn run(&self, thread: &mut Borrowed, command: &[u64], need: Need, room: usize) -> io::Result<Option<Reply>> {
        let request_at = thread.buffer();
        let command_at = request_at + size_of::<Injected>() as u64;
        let reply_at = command_at + size_of_val(command) as u64;
        let request: [u64; REQUEST_WORDS] =
            [Injected::VERSION, command_at, command.len() as u64, reply_at, room as u64, NO_ANSWER];
        thread.thread().write(request_at, &[&request, command].concat())?;
        let locks = self.libc.locks_for(need);
        let call = Call { function: self.entry, arguments: [0, 0, request_at], locks, may_be_abandoned: false };
        if thread.call(call)? == Outcome::Busy {
            return Ok(None);
        }
        let [.., len] = thread.thread().read::<REQUEST_WORDS>(request_at).ok_or(Errno::ESRCH)?;
        if len == NO_ANSWER {
            return Err(io::Error::other(
                "it has the agent of another version of slowcall; use that version, or restart it",
            ));
        }
        if len as usize > room {
            return Ok(Some(Reply::TooLong(len as usize)));
        }
        let mut reply = vec![0; len as usize];
        if thread.thread().read_some(reply_at, &mut reply) != reply.len() {
            return Err(Errno::ESRCH.into());
        }
        Ok(Some(Reply::Whole(reply)))
    }

    /// Puts a descriptor where the next command on this thread takes it from.
    fn send(&self, thread: &mut Borrowed, file: BorrowedFd) -> io::Result<()> {
        let channel = match self.run(thread, &words_of(&Command::OpenDescriptorChannel), Need::Agent, 1)? {
            Some(Reply::Whole(reply)) if !reply.is_empty() => self.descriptor(reply[0])?,
            _ => return Err(io::Error::other("it can't open a socket, and may be out of descriptors")),
        };
        let rights = [ControlMessage::ScmRights(&[file.as_raw_fd()])];
        sendmsg::<()>(channel.as_raw_fd(), &[IoSlice::new(b".")], &rights, MsgFlags::MSG_NOSIGNAL, None)?;
        Ok(())
    }

    /// A copy of one of the process's descriptors.
    pub(crate) fn descriptor(&self, number: u64) -> io::Result<OwnedFd> {
        let process = self.tracee.pidfd.as_ref().ok_or(Errno::EBADF)?.number();
        // SAFETY: the call only makes a descriptor, which is ours.
        unsafe {
            let copy = Errno::result(libc::syscall(libc::SYS_pidfd_getfd, process, number, 0))?;
            Ok(OwnedFd::from_raw_fd(copy as i32))
        }
    }

    /// Patches the sites that are wanted, and with `restore` restores the others.
    pub fn patch(&mut self, restore: bool) -> io::Result<()> {
        let patches = Patches::of(&self.execute(&Command::Sites, None)?, self, restore)?;
        if patches.is_empty() {
            return Ok(());
        }
        let mut room: Vec<_> = std::iter::repeat_with(|| None).take(2 * self.process.threads().len() + 1024).collect();
        let has_filter = |&pid: &u32| Process { pid }.status("Seccomp").is_some_and(|mode| mode != "0");
        // The process may have confined itself since it was checked.
        let confined: Vec<u32> = self.process.threads().into_iter().filter(|tid| restore && has_filter(tid)).collect();
        let frozen = Frozen::new(&self.tracee, 0, &mut room)?;
        for thread in frozen.threads().filter(|thread| confined.contains(&thread.tid())) {
            Filters::read(thread).protect_sleep(thread)?;
        }
        if !restore && self.hooks_make_calls && frozen.threads().any(|thread| thread.dispatch_selector().is_some()) {
            return Err(io::Error::other(
                "one of its threads would intercept the system calls of hooks with syscall user dispatch; pass --no-syscalls",
            ));
        }
        Ok(frozen.apply(patches.changes())?)
    }

    /// Restores the code that a recording slot had patched, and closes the recording slot.
    pub fn withdraw(&mut self, recording_slot: u64) -> io::Result<()> {
        self.execute(&Command::Withdraw { recording_slot }, None)?;
        self.patch(true)?;
        self.execute(&Command::Supervise { contact: [0; 5], image: 0 }, None)?;
        self.execute(&Command::CloseRecording { recording_slot }, None).map(drop)
    }
}

impl Agent for Remote {
    fn execute(&mut self, command: &Command, file: Option<BorrowedFd>) -> io::Result<Vec<u64>> {
        let need = match command {
            Command::Supervise { image: 1.., .. } | Command::Install { .. } => Need::ModuleList,
            _ => Need::Agent,
        };
        let words = words_of(command);
        let mut room = words.len().max(USUAL_REPLY_WORDS);
        loop {
            let reply = self.with_thread(need, (REQUEST_WORDS + words.len() + room) * WORD, |thread| {
                let sent = file.map_or(Ok(()), |file| self.send(thread, file));
                // The command closes the sockets, whether or not anything came through.
                let reply = self.run(thread, &words, need, room);
                sent.and(reply)
            })?;
            match reply {
                Reply::Whole(reply) => return Ok(reply),
                Reply::TooLong(needed) => room = needed,
            }
        }
    }
}

impl Code for Remote {
    fn read(&self, address: u64, out: &mut [u8]) -> io::Result<()> {
        self.memory.read_exact_at(out, address)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.tracee
            .write_code(None, address, bytes)
            .or_else(|_| self.with_thread(Need::Agent, 0, |thread| Ok(Some(thread.thread().poke(address, bytes)?))))
    }
}

fn words_of(command: &Command) -> Vec<u64> {
    let mut words = Vec::new();
    command.write(&mut words);
    words
}
