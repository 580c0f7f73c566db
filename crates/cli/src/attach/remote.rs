//! Another process's agent, reached by borrowing one of its threads for each command.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use slowcall_control::{Agent, Code, Image, Patches};
use slowcall_intercept::freeze;
use slowcall_intercept::injection::Borrowed;
use slowcall_intercept::sys::Descriptor;
use slowcall_protocol::{Command, Injected};

use super::checks;
use super::load::Libc;
use super::safe_point::Search;
use crate::process::Process;

const WORD: u64 = size_of::<u64>() as u64;
const REQUEST_WORDS: usize = size_of::<Injected>() / size_of::<u64>();
const NO_ANSWER: u64 = u64::MAX;

pub struct Remote {
    pub process: Process,
    pub program: Option<(u64, u64)>,
    /// It stays that of the program that was running when it was opened.
    pub(super) memory: File,
    pub(super) modules: Image,
    pub(super) libc: Libc,
    /// The agent's entry point, once it is loaded.
    pub(super) entry: u64,
}

impl Remote {
    pub fn open(process: Process) -> Result<Self> {
        let (memory, modules) = (checks::open_memory(process)?, Image(process.modules()?));
        let libc = Libc::find(&modules, &memory)?;
        Ok(Self { process, program: checks::program_of(process), memory, modules, libc, entry: 0 })
    }

    /// After an exit or an exec, the old program's memory reads as empty.
    pub fn is_running(&self) -> bool {
        self.memory.read_exact_at(&mut [0], self.libc.runtime.trampoline).is_ok()
    }

    pub(super) fn borrow_thread(&self) -> io::Result<Borrowed<'_>> {
        if !self.is_running() {
            return Err(io::Error::from_raw_os_error(libc::ENOEXEC));
        }
        let search =
            Search { process: self.process, memory: &self.memory, modules: &self.modules, runtime: self.libc.runtime };
        Borrowed::new(search.stop_a_thread()?, &self.memory, self.libc.runtime)
    }

    fn read_words(&self, address: u64, count: usize) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; count * WORD as usize];
        self.memory.read_exact_at(&mut bytes, address)?;
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
    }

    /// Carries out a command with `room` words at `address`. If the reply does not fit, gives the room that it needs.
    fn run_at(
        &self,
        thread: &mut Borrowed,
        command: &[u64],
        address: u64,
        room: usize,
    ) -> io::Result<Result<Vec<u64>, usize>> {
        let (command_at, used) = (address + REQUEST_WORDS as u64 * WORD, REQUEST_WORDS + command.len());
        let (reply_at, reply_room) = (address + used as u64 * WORD, room - used);
        let request: [u64; REQUEST_WORDS] =
            [Injected::VERSION, command_at, command.len() as u64, reply_at, reply_room as u64, NO_ANSWER];
        self.memory.write_all_at(
            &request.iter().chain(command).flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>(),
            address,
        )?;
        thread.call(self.libc.iterate_modules, [self.entry, address])?;
        match self.read_words(command_at - WORD, 1)?[0] {
            NO_ANSWER => Err(io::Error::other(
                "it has the agent of another version of slowcall; use that version, or restart it",
            )),
            len if len as usize > reply_room => Ok(Err(used + len as usize)),
            len => self.read_words(reply_at, len as usize).map(Ok),
        }
    }

    fn run(&self, thread: &mut Borrowed, command: &Command) -> io::Result<Vec<u64>> {
        let mut words = Vec::new();
        command.write(&mut words);
        let mut room = REQUEST_WORDS + 2 * words.len() + 2;
        if room * (WORD as usize) < Borrowed::BUFFER {
            match self.run_at(thread, &words, thread.buffer(), room)? {
                Ok(reply) => return Ok(reply),
                Err(needed) => room = needed,
            }
        }
        loop {
            let scratch = self.run(thread, &Command::Scratch { size: room as u64 * WORD })?;
            let outcome = self.run_at(thread, &words, *scratch.first().ok_or(io::ErrorKind::OutOfMemory)?, room)?;
            self.run(thread, &Command::Scratch { size: 0 })?;
            match outcome {
                Ok(reply) => return Ok(reply),
                Err(needed) => room = needed,
            }
        }
    }

    /// A copy of one of the process's descriptors.
    pub(super) fn descriptor(&self, number: u64) -> io::Result<OwnedFd> {
        // SAFETY: each call only makes a descriptor, which is ours.
        unsafe {
            let process =
                OwnedFd::from_raw_fd(Errno::result(libc::syscall(libc::SYS_pidfd_open, self.process.pid, 0))? as i32);
            let copy = Errno::result(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), number, 0))?;
            Ok(OwnedFd::from_raw_fd(copy as i32))
        }
    }

    /// Patches the sites that are wanted, and with `restore` restores the others.
    pub fn patch(&mut self, restore: bool) -> io::Result<()> {
        let patches = Patches::of(&self.execute(&Command::Sites, None)?, self, restore)?;
        if patches.is_empty() {
            return Ok(());
        }
        // SAFETY: the descriptors are new, and nothing else has them.
        let own = |file: File| unsafe { Descriptor::own(file.into_raw_fd()) };
        let (tasks, memory) = (own(File::open(self.process.path("task"))?), own(self.memory.try_clone()?));
        let mut room: Vec<_> = std::iter::repeat_with(|| None).take(2 * self.process.threads().len() + 1024).collect();
        Ok(freeze::apply(&tasks, &memory, 0, patches.changes(), &mut room)?)
    }

    /// Restores the code that a lane had patched, and closes the lane.
    pub fn withdraw(&mut self, lane: u64) -> io::Result<()> {
        self.execute(&Command::Withdraw { lane }, None)?;
        self.patch(true)?;
        self.execute(&Command::Supervise { contact: [0; 5], image: 0 }, None)?;
        self.execute(&Command::CloseLane { lane }, None).map(drop)
    }
}

impl Agent for Remote {
    fn execute(&mut self, command: &Command, file: Option<BorrowedFd>) -> io::Result<Vec<u64>> {
        let mut thread = self.borrow_thread()?;
        let Some(file) = file else { return self.run(&mut thread, command) };
        let door = *self
            .run(&mut thread, &Command::OpenDoor)?
            .first()
            .ok_or_else(|| io::Error::other("it can't open a socket"))?;
        let sent = self.descriptor(door).and_then(|door| {
            let rights = [ControlMessage::ScmRights(&[file.as_raw_fd()])];
            Ok(sendmsg::<()>(door.as_raw_fd(), &[IoSlice::new(b".")], &rights, MsgFlags::MSG_NOSIGNAL, None)?)
        });
        // The command closes the door, whether or not anything came through.
        let reply = self.run(&mut thread, command);
        sent.and(reply)
    }
}

impl Code for Remote {
    fn read(&self, address: u64, out: &mut [u8]) -> io::Result<()> {
        self.memory.read_exact_at(out, address)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address)
    }
}
