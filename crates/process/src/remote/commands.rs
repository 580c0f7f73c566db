//! Gives the agent a command, on a thread that is borrowed for it.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use slowcall_control::Agent;
use slowcall_protocol::{Command, Injected};

use super::agent::Remote;
use crate::glibc::Need;
use crate::inject::{Borrowed, Call, Outcome};
use crate::sys::WORD;

const REQUEST_WORDS: usize = size_of::<Injected>() / WORD;
const NO_ANSWER: u64 = u64::MAX;
/// Room for the records of some hundred sites. Pages that are not touched cost nothing.
const USUAL_REPLY_WORDS: usize = 16 << 10;
/// Posted commands share one borrowing, and this keeps that short.
const MOST_POSTED: usize = 4;

/// What came of a command.
enum Reply {
    Whole(Vec<u64>),
    /// It needs room for this many words. Only a command that changes nothing can have such a reply.
    TooLong(usize),
}

impl Agent for Remote {
    fn execute(&mut self, command: &Command, file: Option<BorrowedFd>) -> io::Result<Vec<u64>> {
        let need = match command {
            Command::Supervise { image: 1.., .. } | Command::Install { .. } => Need::ModuleList,
            _ => Need::Agent,
        };
        let words = words_of(command);
        let mut room = words.len().max(USUAL_REPLY_WORDS);
        let mut posted = std::mem::take(&mut self.posted);
        let longest = posted.iter().map(Vec::len).fold(words.len(), usize::max);
        loop {
            let reply = self.target.with_thread(need, (REQUEST_WORDS + longest + room) * WORD, |thread| {
                while let Some(earlier) = posted.front() {
                    if self.run(thread, earlier, Need::Agent, 0)?.is_none() {
                        return Ok(None);
                    }
                    posted.pop_front();
                }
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

    fn post(&mut self, command: &Command) -> io::Result<()> {
        if self.posted.len() == MOST_POSTED {
            return self.execute(command, None).map(drop);
        }
        self.posted.push_back(words_of(command));
        Ok(())
    }
}

impl Remote {
    /// Carries out a command, unless a lock that it needs is taken.
    fn run(&self, thread: &mut Borrowed, command: &[u64], need: Need, room: usize) -> io::Result<Option<Reply>> {
        let request_at = thread.buffer();
        let command_at = request_at + size_of::<Injected>() as u64;
        let reply_at = command_at + size_of_val(command) as u64;
        let request: [u64; REQUEST_WORDS] =
            [Injected::VERSION, command_at, command.len() as u64, reply_at, room as u64, NO_ANSWER];
        thread.thread().write(request_at, &[&request, command].concat())?;
        let locks = self.target.libc.locks_for(need);
        let call = Call { function: self.entry, arguments: [0, 0, request_at], locks, ..Call::default() };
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
            Some(Reply::Whole(reply)) if !reply.is_empty() => self.target.descriptor(reply[0])?,
            _ => return Err(io::Error::other("it can't open a socket, and may be out of descriptors")),
        };
        let rights = [ControlMessage::ScmRights(&[file.as_raw_fd()])];
        sendmsg::<()>(channel.as_raw_fd(), &[IoSlice::new(b".")], &rights, MsgFlags::MSG_NOSIGNAL, None)?;
        Ok(())
    }
}

fn words_of(command: &Command) -> Vec<u64> {
    let mut words = Vec::new();
    command.write(&mut words);
    words
}
