//! What is known of the process's descriptors. A forked child inherits it with them.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use slowcall_intercept::sys::{self, Errno};

use crate::idle::role::{self, Role};
use crate::idle::shortcut::{DESCRIPTORS, OPAQUE_CLIENTS};

const CACHE_LINE: usize = 64;
const GROUP: usize = CACHE_LINE * CACHE_LINE;

/// Higher descriptors are asked about at each use.
static TABLE: [AtomicU8; DESCRIPTORS] = [const { AtomicU8::new(0) }; DESCRIPTORS];
/// No later group of entries has been written.
static GROUPS_USED: AtomicUsize = AtomicUsize::new(0);

/// A descriptor's [`Role`] in the low bits, and for a client what it has sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Known(u8);

impl Known {
    const ROLE: u8 = 0b111;
    const IS_MID_MESSAGE: u8 = 1 << 3;
    const SPEAKS_HTTP: u8 = 1 << 4;
    /// Counts the messages that were no HTTP requests, up to [`Self::MISSES`].
    const ONE_MISS: u8 = 1 << 5;
    const MISSES: u8 = 0b11 << 5;
    /// A socket that has no peer: it listens, or takes datagrams from anyone.
    pub const LISTENER: Self = Self(Role::Client as u8 | 1 << 7);

    pub const fn new(role: Role) -> Self {
        Self(role as u8)
    }

    #[inline(always)]
    pub fn role(self) -> Role {
        Role::from_word((self.0 & Self::ROLE).into()).unwrap_or(Role::Unknown)
    }

    /// Whether its data is not worth a look, since it has never been a request line.
    #[inline(always)]
    pub fn is_opaque(self) -> bool {
        self.0 & Self::MISSES == Self::MISSES
    }

    #[inline(always)]
    fn is_opaque_client(self) -> bool {
        self.is_opaque() && self.role() == Role::Client
    }

    /// Whether data has been read and not answered, so that more of it is no new request.
    pub fn is_mid_message(self) -> bool {
        self.0 & Self::IS_MID_MESSAGE != 0
    }

    pub fn after_request(self) -> Self {
        Self(Role::Client as u8 | Self::SPEAKS_HTTP | Self::IS_MID_MESSAGE)
    }

    pub fn after_other_data(self) -> Self {
        let is_miss = self.0 & (Self::SPEAKS_HTTP | Self::IS_MID_MESSAGE) == 0 && !self.is_opaque();
        Self((self.0 + if is_miss { Self::ONE_MISS } else { 0 }) | Self::IS_MID_MESSAGE)
    }

    #[inline(always)]
    pub fn after_answer(self) -> Self {
        Self(self.0 & !Self::IS_MID_MESSAGE)
    }
}

/// Neighbouring descriptors, which different threads may be serving, are in different cache lines.
#[inline(always)]
fn entry(descriptor: i32) -> Option<&'static AtomicU8> {
    let index = usize::try_from(descriptor).ok()?;
    TABLE.get(index / GROUP * GROUP + index % CACHE_LINE * CACHE_LINE + index % GROUP / CACHE_LINE)
}

#[inline(always)]
pub fn get(descriptor: i32) -> Known {
    Known(entry(descriptor).map_or(0, |entry| entry.load(Relaxed)))
}

#[inline(always)]
pub fn set(descriptor: i32, known: Known) {
    if let Some(entry) = entry(descriptor).filter(|entry| entry.load(Relaxed) != known.0) {
        let before = Known(entry.load(Relaxed));
        entry.store(known.0, Relaxed);
        if before.is_opaque_client() != known.is_opaque_client() {
            mark_opaque_client(descriptor as usize, known.is_opaque_client());
        }
        let groups = descriptor as usize / GROUP + 1;
        if GROUPS_USED.load(Relaxed) < groups {
            GROUPS_USED.fetch_max(groups, Relaxed);
        }
    }
}

fn mark_opaque_client(descriptor: usize, is_one: bool) {
    let Some(word) = OPAQUE_CLIENTS.get(descriptor / 64) else { return };
    let bit = 1 << (descriptor % 64);
    let _ = if is_one { word.fetch_or(bit, Relaxed) } else { word.fetch_and(!bit, Relaxed) };
}

pub fn forget_all() {
    let used = GROUPS_USED.swap(0, Relaxed) * GROUP;
    TABLE.iter().take(used).for_each(|entry| entry.store(0, Relaxed));
    OPAQUE_CLIENTS.iter().take(used / 64).for_each(|word| word.store(0, Relaxed));
}

/// What is known of a descriptor, after asking the kernel if that is nothing. One that can't be asked about is taken
/// for a socket, whose waits are idle ones when in doubt.
#[inline(always)]
pub fn learn(descriptor: i32, may_ask: bool) -> Known {
    let known = get(descriptor);
    if known.role() != Role::Unknown {
        return known;
    }
    let known = if may_ask { ask(descriptor) } else { Known::new(Role::Socket) };
    set(descriptor, known);
    known
}

#[inline(never)]
fn ask(descriptor: i32) -> Known {
    Known::new(match status(descriptor, |status| status.st_mode & libc::S_IFMT) {
        Err(Errno(libc::EBADF)) => Role::Unknown,
        Err(_) => Role::Socket,
        Ok(libc::S_IFSOCK) => return ask_of_socket(descriptor),
        Ok(libc::S_IFIFO | libc::S_IFCHR) if descriptor == libc::STDIN_FILENO => Role::Input,
        // An eventfd, a timerfd and their like have no type.
        Ok(libc::S_IFIFO | 0) => Role::Channel,
        Ok(_) => Role::File,
    })
}

/// Whether two descriptors are copies of one socket's.
#[inline(never)]
pub fn are_twins(one: i32, other: i32) -> bool {
    let identity = |descriptor| status(descriptor, |status| (status.st_dev, status.st_ino)).ok();
    identity(one).is_some_and(|first| identity(other) == Some(first))
}

fn status<T>(descriptor: i32, part: impl FnOnce(&libc::stat) -> T) -> Result<T, Errno> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: it writes only `status`, and all of that when it succeeds.
    unsafe {
        sys::call(libc::SYS_fstat, [descriptor as usize, status.as_mut_ptr() as usize])?;
        Ok(part(status.assume_init_ref()))
    }
}

fn ask_of_socket(descriptor: i32) -> Known {
    let Ok(local) = Address::ask(libc::SYS_getsockname, descriptor) else { return Known::new(Role::Socket) };
    Known::new(match (i32::from(local.family), Address::ask(libc::SYS_getpeername, descriptor)) {
        (libc::AF_INET | libc::AF_INET6, Ok(peer)) => role::by_ports(local.port, peer.port),
        (libc::AF_UNIX, Ok(peer)) => role::by_names(local.has_name, peer.has_name),
        (libc::AF_INET | libc::AF_INET6, Err(Errno(libc::ENOTCONN))) if local.port != 0 => return Known::LISTENER,
        (libc::AF_UNIX, Err(Errno(libc::ENOTCONN))) if local.has_name => return Known::LISTENER,
        (_, Err(Errno(libc::ENOTCONN))) | (libc::AF_NETLINK, _) => Role::Upstream,
        _ => Role::Socket,
    })
}

/// The start of a socket's address.
struct Address {
    family: u16,
    port: u16,
    has_name: bool,
}

impl Address {
    fn ask(call: libc::c_long, descriptor: i32) -> Result<Self, Errno> {
        let mut start = [0u16; 2];
        let mut len = size_of_val(&start) as libc::socklen_t;
        // SAFETY: it writes only `len`, and as much of the address as that says there is room for.
        unsafe { sys::call(call, [descriptor as usize, &raw mut start as usize, &raw mut len as usize]) }?;
        Ok(Self { family: start[0], port: u16::from_be(start[1]), has_name: len as usize > size_of::<u16>() })
    }
}
