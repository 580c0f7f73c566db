//! Reaches abstract sockets in the network namespace of a process, which in a container is not ours.

use std::collections::HashSet;
use std::fs;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::socket::{self, Backlog, UnixAddr};
use slowcall_control::lock;
use slowcall_process::{Process, Remote};
use slowcall_protocol::Contact;

/// The other network namespaces in which the supervisor listens.
#[derive(Default)]
pub struct Networks(Mutex<HashSet<PathBuf>>);

impl Networks {
    /// A socket with the supervisor's name in this process's namespace, unless there is one already.
    pub fn join(&self, remote: &Remote, contact: Contact) -> Result<Option<UnixListener>> {
        let Some(namespace) = other_namespace(remote.process) else { return Ok(None) };
        let mut joined = lock(&self.0);
        if joined.contains(&namespace) {
            return Ok(None);
        }
        let socket = remote.make_socket()?;
        socket::bind(socket.as_raw_fd(), &UnixAddr::new_abstract(&contact.socket_name())?)?;
        socket::listen(&socket, Backlog::MAXCONN)?;
        let listener = UnixListener::from(socket);
        listener.set_nonblocking(false)?;
        joined.insert(namespace);
        Ok(Some(listener))
    }
}

/// Whether a supervisor listens in our namespace or, if the process `may_make_sockets`, in its own.
pub fn is_listening(contact: Contact, remote: &Remote, may_make_sockets: bool) -> Result<bool> {
    let name = contact.socket_name();
    if UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?).is_ok() {
        return Ok(true);
    }
    if !may_make_sockets || other_namespace(remote.process).is_none() {
        return Ok(false);
    }
    let Ok(socket) = remote.make_socket() else { return Ok(false) };
    let connected = socket::connect(socket.as_raw_fd(), &UnixAddr::new_abstract(&name)?);
    // The second means that its queue is full.
    Ok(matches!(connected, Ok(()) | Err(Errno::EAGAIN)))
}

fn other_namespace(process: Process) -> Option<PathBuf> {
    let ours = fs::read_link("/proc/self/ns/net").ok();
    fs::read_link(process.path("ns/net")).ok().filter(|theirs| Some(theirs) != ours.as_ref())
}
