//! The supervisor's end of one connection.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, getsockopt, recvmsg, sendmsg, sockopt};
use slowcall_control::Agent;
use slowcall_protocol::{Command, Contact, Order, Request};
use slowcall_symbols::Credentials;

/// In words, as is the next.
const LONGEST_GREETING: usize = 8;
const LONGEST_MESSAGE: usize = 1 << 24;
const TIME_TO_GREET: Duration = Duration::from_secs(5);

pub struct Connection(Arc<Outbox>);

/// The sending side, which the heartbeat shares.
pub struct Outbox {
    stream: UnixStream,
    turn: Mutex<()>,
}

/// The process at the other end.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub pid: u32,
    pub credentials: Credentials,
    /// It knows itself by another id.
    pub is_in_other_namespace: bool,
}

impl Outbox {
    /// Tells the agent to go on waiting, unless that would mean waiting here.
    pub fn beat(&self) {
        if let Ok(_turn) = self.turn.try_lock() {
            let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
            let _ = nix::sys::socket::send(self.stream.as_raw_fd(), &encode(Order::Wait), flags);
        }
    }
}

/// A path to a file that an agent has sent.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A message is its number of words, and then the words.
fn encode(order: Order) -> Vec<u8> {
    let mut words = vec![0];
    order.write(&mut words);
    words[0] = words.len() as u64 - 1;
    words.into_iter().flat_map(u64::to_ne_bytes).collect()
}

impl Connection {
    pub fn new(stream: UnixStream) -> Self {
        Self(Arc::new(Outbox { stream, turn: Mutex::new(()) }))
    }

    pub fn outbox(&self) -> Weak<Outbox> {
        Arc::downgrade(&self.0)
    }

    /// Waits briefly for the secret. Until that has come, nothing is sent and little is read.
    pub fn greeting(&mut self, contact: &Contact) -> io::Result<Peer> {
        self.0.stream.set_read_timeout(Some(TIME_TO_GREET))?;
        let (words, _) = self.receive_at_most(LONGEST_GREETING)?;
        let Some(Request::Greeting { secret, pid: own_pid }) = Request::read(&words) else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        if secret != contact.agent_secret {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        self.0.stream.set_read_timeout(None)?;
        let peer = getsockopt(&self.0.stream, sockopt::PeerCredentials)?;
        let pid = peer.pid().cast_unsigned();
        let credentials = Credentials { uid: peer.uid(), gid: peer.gid() };
        Ok(Peer { pid, credentials, is_in_other_namespace: u64::from(pid) != own_pid })
    }

    pub fn send(&mut self, order: Order, file: Option<BorrowedFd>) -> io::Result<()> {
        let bytes = encode(order);
        let files = Vec::from_iter(file.map(|file| file.as_raw_fd()));
        let rights = Vec::from_iter(file.map(|_| ControlMessage::ScmRights(&files)));
        let _turn = self.0.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let sent =
            sendmsg::<()>(self.0.stream.as_raw_fd(), &[IoSlice::new(&bytes)], &rights, MsgFlags::MSG_NOSIGNAL, None)?;
        (&self.0.stream).write_all(&bytes[sent..])
    }

    pub fn receive(&mut self) -> io::Result<(Vec<u64>, Option<File>)> {
        self.receive_at_most(LONGEST_MESSAGE)
    }

    fn receive_at_most(&mut self, most_words: usize) -> io::Result<(Vec<u64>, Option<File>)> {
        let (words, file) = self.receive_length()?;
        if words > most_words {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut bytes = vec![0; words * size_of::<u64>()];
        (&self.0.stream).read_exact(&mut bytes)?;
        Ok((bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect(), file))
    }

    /// Reads the number of words that starts a message. A file comes with its first byte.
    fn receive_length(&mut self) -> io::Result<(usize, Option<File>)> {
        let mut length = [0; 8];
        let mut space = nix::cmsg_space!(RawFd);
        let mut pieces = [IoSliceMut::new(&mut length)];
        let message =
            recvmsg::<()>(self.0.stream.as_raw_fd(), &mut pieces, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
        // The kernel drops a descriptor for which this process has no free number.
        if message.flags.contains(MsgFlags::MSG_CTRUNC) {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        let mut files = Vec::new();
        for control in message.cmsgs()? {
            if let ControlMessageOwned::ScmRights(numbers) = control {
                // SAFETY: the kernel has just made these descriptors for us.
                files.extend(numbers.into_iter().map(|number| unsafe { File::from_raw_fd(number) }));
            }
        }
        let received = message.bytes;
        (&self.0.stream).read_exact(&mut length[received..])?;
        Ok((usize::from_ne_bytes(length), files.pop()))
    }
}

impl Agent for Connection {
    fn execute(&mut self, command: &Command, file: Option<BorrowedFd>) -> io::Result<Vec<u64>> {
        let mut words = Vec::new();
        command.write(&mut words);
        self.send(Order::Command(&words), file)?;
        Ok(self.receive()?.0)
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    fn pair() -> (Connection, Connection) {
        let (one, other) = UnixStream::pair().unwrap();
        (Connection::new(one), Connection::new(other))
    }

    #[test]
    fn a_file_arrives_with_its_message() {
        let (mut sender, mut receiver) = pair();
        let file = tempfile::tempfile().unwrap();
        file.set_len(123).unwrap();
        sender.send(Order::Wait, Some(file.as_fd())).unwrap();
        assert_eq!(receiver.receive().unwrap().1.unwrap().metadata().unwrap().len(), 123);
    }

    #[test]
    fn a_long_greeting_is_refused_without_waiting_for_it() {
        let (sender, mut receiver) = pair();
        (&sender.0.stream).write_all(&(LONGEST_GREETING + 1).to_ne_bytes()).unwrap();
        assert_eq!(receiver.greeting(&Contact::default()).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
