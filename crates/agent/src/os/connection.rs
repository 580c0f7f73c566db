//! One connection to the supervisor. No wait on it is longer than a moment without a sign of life.

use core::mem::{MaybeUninit, offset_of};

use slowcall_intercept::sys::{self, Descriptor, Errno, Mapping, PAGE};
use slowcall_protocol::{Builder, Order, Request};

/// Waiting is counted in short steps, so that a stop of the whole process group, such as Ctrl-Z, uses up only one.
const PATIENCE: (usize, usize) = (15, 100);
const LONGEST_MESSAGE: usize = 1 << 30;
/// Room for any request, whose longest part is a path.
const REQUEST_BYTES: usize = 2 * PAGE;

pub struct Connection {
    socket: Descriptor,
    /// Holds the last message that was received.
    inbox: Mapping,
    /// Whether a wait ran out.
    pub timed_out: bool,
}

#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptor: i32,
}

impl Connection {
    pub fn connect(name: &[u8]) -> Option<Self> {
        let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
        address.sun_path.iter_mut().skip(1).zip(name).for_each(|(place, &byte)| *place = byte as _);
        let len = offset_of!(libc::sockaddr_un, sun_path) + 1 + name.len();
        // SAFETY: the new descriptor is ours, and `connect` only reads the address.
        let socket = unsafe {
            let socket = Descriptor::own(sys::call(libc::SYS_socket, [libc::AF_UNIX as _, kind as _, 0]).ok()? as i32);
            sys::call(libc::SYS_connect, [socket.number(), &raw const address as usize, len]).ok()?;
            socket
        };
        Some(Self { socket, inbox: Mapping::zeroed(REQUEST_BYTES).ok()?, timed_out: false })
    }

    /// The descriptor that is waiting on a socket.
    pub fn descriptor_from(socket: Descriptor) -> Option<Descriptor> {
        let mut connection = Self { socket, inbox: Mapping::zeroed(1).ok()?, timed_out: false };
        connection.transfer(libc::SYS_recvmsg, connection.inbox.address(), 1, Some(-1))?
    }

    pub fn request(&mut self, request: Request, file: Option<&Descriptor>) -> Option<()> {
        let address = self.inbox.address();
        let len = self.inbox.size();
        // SAFETY: the pages are private and writable, and no message borrows them while `self` is borrowed.
        let (count, words) = unsafe { self.inbox.words() }.split_first_mut()?;
        let mut message = Builder::new(words);
        request.write(&mut message);
        *count = message.needed() as u64;
        let bytes = Some((message.needed() + 1) * size_of::<u64>()).filter(|&bytes| bytes <= len)?;
        self.transfer(libc::SYS_sendmsg, address, bytes, file.map(|file| file.number() as i32)).map(drop)
    }

    /// Sends words whose first is the number of the others.
    pub fn send(&mut self, words: &[u64]) -> Option<()> {
        self.transfer(libc::SYS_sendmsg, words.as_ptr() as usize, size_of_val(words), None).map(drop)
    }

    /// The next order that is not just a sign of life.
    pub fn receive(&mut self) -> Option<(Order<'_>, Option<Descriptor>)> {
        let (count, file) = loop {
            let mut count = 0usize;
            let file = self.transfer(libc::SYS_recvmsg, &raw mut count as usize, size_of::<usize>(), Some(-1))?;
            let bytes = count.checked_mul(size_of::<u64>()).filter(|&bytes| bytes <= LONGEST_MESSAGE)?;
            if bytes > self.inbox.size() {
                self.inbox = Mapping::zeroed(bytes).ok()?;
            }
            self.transfer(libc::SYS_recvmsg, self.inbox.address(), bytes, None)?;
            if self.order(count)? != Order::Wait {
                break (count, file);
            }
        };
        Some((self.order(count)?, file))
    }

    fn order(&mut self, count: usize) -> Option<Order<'_>> {
        // SAFETY: the pages are private and writable.
        Order::read(unsafe { self.inbox.words() }.get(..count)?)
    }

    /// Sends or receives all of a range. With `rights`, the first piece carries that descriptor or has room for one.
    fn transfer(
        &mut self,
        call: libc::c_long,
        mut address: usize,
        mut len: usize,
        mut rights: Option<i32>,
    ) -> Option<Option<Descriptor>> {
        let mut received = None;
        let is_send = call == libc::SYS_sendmsg;
        while len > 0 {
            let cmsg_len = offset_of!(Rights, descriptor) + size_of::<i32>();
            let header = libc::cmsghdr { cmsg_len, cmsg_level: libc::SOL_SOCKET, cmsg_type: libc::SCM_RIGHTS };
            let mut control = Rights { header, descriptor: rights.unwrap_or(-1) };
            let mut piece = libc::iovec { iov_base: address as *mut _, iov_len: len };
            // SAFETY: zeros are an empty header.
            let mut message: libc::msghdr = unsafe { MaybeUninit::zeroed().assume_init() };
            (message.msg_iov, message.msg_iovlen) = (&raw mut piece, 1);
            if rights.is_some() {
                (message.msg_control, message.msg_controllen) = ((&raw mut control).cast(), cmsg_len);
            }
            let flags = if is_send { libc::MSG_NOSIGNAL } else { libc::MSG_CMSG_CLOEXEC };
            // SAFETY: the header points at the caller's range and at `control`, which both outlive the call.
            match unsafe { sys::call(call, [self.socket.number(), &raw mut message as usize, flags as usize]) } {
                Ok(0) => return None,
                Ok(done) => {
                    if !is_send && rights.is_some() && control.descriptor >= 0 {
                        // SAFETY: the kernel has just made it for us.
                        received = Some(unsafe { Descriptor::own(control.descriptor) });
                    }
                    (address, len, rights) = (address + done, len - done, None);
                }
                Err(Errno(libc::EAGAIN)) => self.wait(if is_send { libc::POLLOUT } else { libc::POLLIN })?,
                Err(Errno(libc::EINTR)) => {}
                Err(_) => return None,
            }
        }
        Some(received)
    }

    fn wait(&mut self, events: i16) -> Option<()> {
        let (steps, milliseconds) = PATIENCE;
        for _ in 0..steps {
            let mut wanted = libc::pollfd { fd: self.socket.number() as i32, events, revents: 0 };
            // The kernel counts it down, so that frequent signals can't prolong the wait.
            let mut left = libc::timespec { tv_sec: 0, tv_nsec: milliseconds as i64 * 1_000_000 };
            loop {
                // SAFETY: it writes only these two.
                match unsafe { sys::call(libc::SYS_ppoll, [&raw mut wanted as usize, 1, &raw mut left as usize, 0]) } {
                    Ok(0) => break,
                    Ok(_) => return Some(()),
                    Err(Errno(libc::EINTR)) => {}
                    Err(_) => return None,
                }
            }
        }
        self.timed_out = true;
        None
    }
}
