//! Tells a transfer that a stop has cut short from one that would have been short anyway.

use core::ffi::c_int;

use crate::sys::{self, Descriptor};
use slowcall_intercept::seccomp::SystemCall;

/// Where a system call has its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bytes {
    /// The argument with this index is their address, and the next their number.
    Buffer(usize),
    /// The second argument is an array of `iovec`, and the third its length.
    Vector,
    /// The second argument is a `msghdr`.
    Message,
    /// The kernel keeps the position, and the fourth argument is their number.
    Counted,
}

/// What a blocking descriptor leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Channel {
    Pipe,
    StreamSocket,
    /// `/dev/zero`, `/dev/urandom` and their kin.
    EndlessDevice,
    Terminal,
    File,
}

/// Where the call has its bytes, if nothing but a signal or an error keeps it from moving them all.
///
/// `pidfd` is that of the calling process, unless the tracer shares its descriptors.
pub fn whole_transfer(pidfd: Option<&Descriptor>, call: &SystemCall) -> Option<Bytes> {
    use Channel::{EndlessDevice, File, Pipe, StreamSocket, Terminal};

    let [descriptor, _, third, fourth, ..] = call.arguments;
    let sends_all = |flags: u64| flags as c_int & (libc::MSG_DONTWAIT | libc::MSG_OOB | libc::MSG_FASTOPEN) == 0;
    let receives_all = |flags: u64| {
        let others = libc::MSG_DONTWAIT | libc::MSG_OOB | libc::MSG_PEEK | libc::MSG_ERRQUEUE;
        flags as c_int & (libc::MSG_WAITALL | others) == libc::MSG_WAITALL
    };
    let (bytes, channels): (Bytes, &[Channel]) = match call.number {
        libc::SYS_getrandom => return Some(Bytes::Buffer(0)),
        libc::SYS_write => (Bytes::Buffer(1), &[Pipe, StreamSocket, Terminal]),
        libc::SYS_writev => (Bytes::Vector, &[Pipe, StreamSocket, Terminal]),
        libc::SYS_read => (Bytes::Buffer(1), &[EndlessDevice]),
        libc::SYS_readv => (Bytes::Vector, &[EndlessDevice]),
        libc::SYS_sendto if sends_all(fourth) => (Bytes::Buffer(1), &[StreamSocket]),
        libc::SYS_sendmsg if sends_all(third) => (Bytes::Message, &[StreamSocket]),
        libc::SYS_recvfrom if receives_all(fourth) => (Bytes::Buffer(1), &[StreamSocket]),
        libc::SYS_recvmsg if receives_all(third) => (Bytes::Message, &[StreamSocket]),
        crate::arch::syscalls::SENDFILE => (Bytes::Counted, &[StreamSocket, File]),
        _ => return None,
    };
    channels.contains(&channel_of(pidfd, descriptor as c_int as usize)?).then_some(bytes)
}

fn channel_of(pidfd: Option<&Descriptor>, number: usize) -> Option<Channel> {
    // Closing a copy of a shared descriptor would release the program's locks on the file.
    let Some(pidfd) = pidfd else { return blocking_channel(number) };
    // SAFETY: it only makes a descriptor, which is ours.
    let copy = unsafe { Descriptor::own(sys::call(libc::SYS_pidfd_getfd, [pidfd.number(), number, 0]).ok()? as c_int) };
    blocking_channel(copy.number())
}

fn blocking_channel(descriptor: usize) -> Option<Channel> {
    // SAFETY: zeros are a valid `stat`.
    let mut about: libc::stat = unsafe { core::mem::zeroed() };
    // SAFETY: it writes only `about`.
    unsafe { sys::call(libc::SYS_fstat, [descriptor, &raw mut about as usize]) }.ok()?;
    // SAFETY: it changes nothing.
    let flags = unsafe { sys::call(libc::SYS_fcntl, [descriptor, libc::F_GETFL as usize]) }.ok()?;
    match about.st_mode & libc::S_IFMT {
        libc::S_IFREG => Some(Channel::File),
        _ if flags as c_int & libc::O_NONBLOCK != 0 => None,
        libc::S_IFIFO => Some(Channel::Pipe),
        libc::S_IFSOCK => is_stream(descriptor).then_some(Channel::StreamSocket),
        libc::S_IFCHR if is_endless(about.st_rdev) => Some(Channel::EndlessDevice),
        libc::S_IFCHR => is_terminal(about.st_rdev).then_some(Channel::Terminal),
        _ => None,
    }
}

/// `zero`, `full`, `random` and `urandom`. Other memory devices, such as `kmsg`, give short reads of their own.
fn is_endless(device: libc::dev_t) -> bool {
    libc::major(device) == 1 && matches!(libc::minor(device), 5 | 7 | 8 | 9)
}

/// By the kernel's list of devices: consoles, serial lines and pseudo-terminals.
fn is_terminal(device: libc::dev_t) -> bool {
    matches!(libc::major(device), 4 | 5 | 136..=143)
}

fn is_stream(socket: usize) -> bool {
    let mut kind: c_int = 0;
    let mut len = size_of::<c_int>() as libc::socklen_t;
    let option = [libc::SOL_SOCKET as usize, libc::SO_TYPE as usize];
    // SAFETY: it writes only `kind` and `len`.
    let asked = unsafe {
        sys::call(libc::SYS_getsockopt, [socket, option[0], option[1], &raw mut kind as usize, &raw mut len as usize])
    };
    asked.is_ok() && kind == libc::SOCK_STREAM
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_of(path: &core::ffi::CStr) -> Option<Bytes> {
        let device = Descriptor::open(path, libc::O_RDONLY).unwrap();
        let arguments = [device.number() as u64, 0, 0, 0, 0, 0];
        whole_transfer(None, &SystemCall { number: libc::SYS_read, arguments, address: 0 })
    }

    #[test]
    fn a_read_of_random_bytes_is_continued() {
        assert_eq!(read_of(c"/dev/urandom"), Some(Bytes::Buffer(1)));
    }

    #[test]
    fn a_read_of_another_memory_device_is_not() {
        assert_eq!(read_of(c"/dev/null"), None);
    }
}
