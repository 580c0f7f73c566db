//! What a tracer needs from the agent to pass it long commands and descriptors.

use core::sync::atomic::Ordering::{AcqRel, Release};
use core::sync::atomic::{AtomicI32, AtomicUsize};

use slowcall_intercept::sys::{self, Descriptor, Mapping};

use crate::os::connection::Connection;
use crate::os::process::ControlLock;

static SCRATCH: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static DESCRIPTOR_CHANNEL: [AtomicI32; 2] = [const { AtomicI32::new(-1) }; 2];

/// Replaces the scratch memory with `size` bytes, and gives their address.
pub fn scratch(_: &ControlLock, size: usize) -> Option<u64> {
    let [address, len] = SCRATCH.each_ref().map(|word| word.swap(0, AcqRel));
    if len != 0 {
        // SAFETY: they are the pages that were leaked below, and no command is in them while this one runs.
        drop(unsafe { Mapping::reclaim(address, len) });
    }
    let pages = Mapping::zeroed(Some(size).filter(|&size| size != 0)?).ok()?;
    SCRATCH[0].store(pages.address(), Release);
    SCRATCH[1].store(pages.size(), Release);
    Some(pages.leak() as u64)
}

/// A descriptor channel that a dead tracer left open is forgotten rather than closed: its numbers may be the program's by now.
pub fn open_descriptor_channel(_: &ControlLock) -> Option<u64> {
    let (mut ends, kind) = ([-1i32; 2], libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
    // SAFETY: it writes only `ends`.
    let made =
        unsafe { sys::call(libc::SYS_socketpair, [libc::AF_UNIX as usize, kind as usize, 0, &raw mut ends as usize]) };
    DESCRIPTOR_CHANNEL.iter().zip(ends).for_each(|(place, end)| place.store(end, Release));
    made.ok().map(|_| ends[1] as u64)
}

/// The descriptor that was sent through the descriptor channel, which this closes.
pub fn receive_descriptor(_: &ControlLock) -> Option<Descriptor> {
    // SAFETY: the ends are those that `open_descriptor_channel` has just made.
    let own = |number: i32| (number >= 0).then(|| unsafe { Descriptor::own(number) });
    let [inner, _outer] = DESCRIPTOR_CHANNEL.each_ref().map(|end| own(end.swap(-1, AcqRel)));
    Connection::descriptor_from(inner?)
}
