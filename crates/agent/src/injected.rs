//! The way in for a tracer, which makes one of the program's threads call the agent.

use core::sync::atomic::Ordering::{AcqRel, Release};
use core::sync::atomic::{AtomicI32, AtomicUsize};

use slowcall_intercept::continuation;
use slowcall_intercept::sys::{self, Descriptor, Mapping};
use slowcall_protocol::{Builder, Command, Injected};

use crate::link::Link;
use crate::process::Control;
use crate::{command, modules, start};

static SCRATCH: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static DESCRIPTOR_CHANNEL: [AtomicI32; 2] = [const { AtomicI32::new(-1) }; 2];

/// A tracer finds this code by its bytes, and sends threads to it. Here it has an unwind entry.
#[used]
static CONTINUATION: unsafe extern "C" fn() = continuation::finish_transfer;

/// The ELF entry point. It takes the request third, as every release does, so that it can turn down another version's.
///
/// # Safety
/// The request must be as [`Injected`] says, and its command true of this process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slowcall_agent_injected(_: usize, _: usize, request: &mut Injected) -> i32 {
    let &mut Injected { version: Injected::VERSION, command: [command, len], reply: [reply, room], .. } = request
    else {
        return 1;
    };
    // SAFETY: the caller's promise.
    let (words, mut reply) = unsafe {
        let reply = core::slice::from_raw_parts_mut(reply as *mut u64, room as usize);
        (core::slice::from_raw_parts(command as *const u64, len as usize), Builder::new(reply))
    };
    if !start::has_started() {
        return 1;
    }
    let (control, command) = (Control::lock(), Command::read(words));
    // Between two attaches nothing watches the loader. For these commands the tracer holds its lock.
    if matches!(command, Some(Command::Install { .. } | Command::Supervise { image: 1.., .. })) {
        modules::rescan(&control, |_| ());
    }
    match command {
        Some(Command::Install { bias, span, .. }) if !modules::is_loaded(bias, &span) => {}
        _ => command::execute(&control, words, None, &mut reply),
    }
    request.needed = reply.needed() as u64;
    1
}

pub fn scratch(_: &Control, size: usize) -> Option<u64> {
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
pub fn open_descriptor_channel(_: &Control) -> Option<u64> {
    let (mut ends, kind) = ([-1i32; 2], libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
    // SAFETY: it writes only `ends`.
    let made =
        unsafe { sys::call(libc::SYS_socketpair, [libc::AF_UNIX as usize, kind as usize, 0, &raw mut ends as usize]) };
    DESCRIPTOR_CHANNEL.iter().zip(ends).for_each(|(place, end)| place.store(end, Release));
    made.ok().map(|_| ends[1] as u64)
}

/// The descriptor that was sent through the descriptor channel, which this closes.
pub fn receive_descriptor(_: &Control) -> Option<Descriptor> {
    // SAFETY: the ends are those that `open_descriptor_channel` has just made.
    let own = |number: i32| (number >= 0).then(|| unsafe { Descriptor::own(number) });
    let [inner, _outer] = DESCRIPTOR_CHANNEL.each_ref().map(|end| own(end.swap(-1, AcqRel)));
    Link::descriptor_from(inner?)
}
