//! The stubs that a thunk can jump to. A site takes the one that does least beyond what it needs.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

use slowcall_intercept::gates;
use slowcall_intercept::stubs::{self, Handler};
use slowcall_protocol::WaitCall;

use super::FastPath;
use super::cpu::{body_entry, fast_entry, fast_return, transfer_entry, wake_entry};

static ENTRY_STUB: AtomicUsize = AtomicUsize::new(0);
static WAIT_STUB: AtomicUsize = AtomicUsize::new(0);
static READ_STUB: AtomicUsize = AtomicUsize::new(0);
static WRITE_STUB: AtomicUsize = AtomicUsize::new(0);
static WAKE_STUB: AtomicUsize = AtomicUsize::new(0);
static BODY_STUB: AtomicUsize = AtomicUsize::new(0);
static MARK_STUB: AtomicUsize = AtomicUsize::new(0);
static SAMPLED_STUB: AtomicUsize = AtomicUsize::new(0);
static LISTENER_STUB: AtomicUsize = AtomicUsize::new(0);

/// Connects the stubs to `H`, and the one for marks to `M`. A program has one such pair, and calls this before anything
/// is hooked.
pub fn set_up_stubs<H: FastPath, M: Handler>() {
    MARK_STUB.store(stubs::save_and_enter::<M> as *const () as usize, Release);
    gates::set_up::<fast_return::FastReturn<H>>();
    ENTRY_STUB.store(fast_entry::enter::<H> as *const () as usize, Release);
    WAKE_STUB.store(wake_entry::<H>(), Release);
    BODY_STUB.store(body_entry::<H>(), Release);
}

/// Connects the stubs of the functions that are hooked only for stalls to `W`, likewise.
pub fn set_up_wait_stubs<H: FastPath, W: Handler>() {
    WAIT_STUB.store(stubs::save_and_enter::<W> as *const () as usize, Release);
    READ_STUB.store(transfer_entry::<H, W, false>(), Release);
    WRITE_STUB.store(transfer_entry::<H, W, true>(), Release);
}

/// Connects the stub of the functions that have a sampler to `S`, and of those that have listeners to `L`, likewise.
pub fn set_up_short_stubs<S: Handler, L: Handler>() {
    LISTENER_STUB.store(stubs::save_and_enter::<L> as *const () as usize, Release);
    SAMPLED_STUB.store(stubs::save_and_enter::<S> as *const () as usize, Release);
}

/// Where the thunk of a site jumps that only recording slot zero times, with a sampler.
pub fn sampled_stub() -> usize {
    SAMPLED_STUB.load(Acquire)
}

/// Where the thunk of a site jumps that only the listeners' recording has a use for.
pub fn listener_stub() -> usize {
    LISTENER_STUB.load(Acquire)
}

/// Where the thunk of a function jumps that is hooked only for stalls.
pub fn wait_stub(call: WaitCall) -> usize {
    let stub = match call {
        WaitCall::Read | WaitCall::Receive | WaitCall::ReadVectors | WaitCall::ReceiveMessage => &READ_STUB,
        WaitCall::Write | WaitCall::WriteOther => &WRITE_STUB,
        _ => &WAIT_STUB,
    };
    stub.load(Acquire)
}

/// Where thunks jump.
pub fn entry_stub() -> usize {
    ENTRY_STUB.load(Acquire)
}

/// Where the thunk of a site jumps that only notes wake-ups.
pub fn wake_stub() -> usize {
    WAKE_STUB.load(Acquire)
}

/// Where the thunk of a site jumps that only needs its body to run.
pub fn body_stub() -> usize {
    BODY_STUB.load(Acquire)
}

/// Where the thunk of a site jumps that only has marks.
pub fn mark_stub() -> usize {
    MARK_STUB.load(Acquire)
}
