//! Sockets in another process's network namespace, which has its own names for abstract sockets.

use std::io;
use std::os::fd::OwnedFd;

use super::agent::Remote;
use crate::glibc::Need;
use crate::inject::{Call, Outcome};

/// As the agent makes its own, so a seccomp filter that lets it converse allows this too.
const KIND: i32 = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;

impl Remote {
    /// A new Unix socket in the process's network namespace, which does not block.
    ///
    /// The process makes it, and we take it over. Entering the namespace would take `CAP_SYS_ADMIN`.
    pub fn make_socket(&self) -> io::Result<OwnedFd> {
        let libc = &self.target.libc;
        self.target.with_thread(Need::Agent, 0, |thread| {
            let arguments = [libc::AF_UNIX as u64, KIND as u64, 0];
            let number = match thread.call(Call { function: libc.make_socket, arguments, ..Call::default() })? {
                Outcome::Returned(number) if number as i32 >= 0 => u64::from(number as u32),
                _ => return Err(io::Error::other("it can't open a socket, and may be out of descriptors")),
            };
            let socket = self.target.descriptor(number);
            thread.call(Call { function: libc.close, arguments: [number, 0, 0], ..Call::default() })?;
            socket.map(Some)
        })
    }
}
