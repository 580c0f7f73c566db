//! The pair of sockets over which a tracer passes the agent a descriptor.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::{AcqRel, Release};

use slowcall_intercept::sys::{self, Descriptor};

use crate::os::connection::Connection;
use crate::os::process::ControlLock;

static ENDS: [AtomicI32; 2] = [const { AtomicI32::new(-1) }; 2];

/// Gives the number of the end to send on. A channel that a dead tracer left open is forgotten rather than closed: its
/// numbers may be the program's by now.
pub fn open(_: &ControlLock) -> Option<u64> {
    let mut ends = [-1i32; 2];
    let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: it writes only `ends`.
    let made =
        unsafe { sys::call(libc::SYS_socketpair, [libc::AF_UNIX as usize, kind as usize, 0, &raw mut ends as usize]) };
    ENDS.iter().zip(ends).for_each(|(place, end)| place.store(end, Release));
    made.ok().map(|_| ends[1] as u64)
}

/// The descriptor that was sent through the descriptor channel, which this closes.
pub fn receive(_: &ControlLock) -> Option<Descriptor> {
    // SAFETY: the ends are those that `open` has just made.
    let own = |number: i32| (number >= 0).then(|| unsafe { Descriptor::own(number) });
    let [inner, _outer] = ENDS.each_ref().map(|end| own(end.swap(-1, AcqRel)));
    Connection::descriptor_from(inner?)
}
