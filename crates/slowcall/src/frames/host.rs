//! Hands the global profiler's frames to the agent, when `slowcall run` or `slowcall attach` has loaded one.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;

use slowcall_record::host::{ClockReading, Describer, Ending, Host, RawText, Slot};
use slowcall_record::{FrameEnd, Outcome};

use super::frame::Named;

/// The name is [`slowcall_record::host::SECTION`].
#[cfg_attr(target_os = "linux", unsafe(link_section = ".slowcall.host"))]
static SLOT: Slot = Slot::empty();

/// The agent's functions, if it has announced itself.
#[inline(always)]
pub(super) fn get() -> Option<&'static Host> {
    SLOT.host()
}

/// Opens a frame in the host, and gives its ticket, or zero.
#[inline(never)]
pub(super) fn enter(host: &Host, frame: Named, flags: u32) -> u64 {
    let unknown = AtomicU64::new(0);
    let (name, known) = match frame {
        Named::Frame(frame) => (frame.name(), &frame.known_to_host),
        Named::Bytes(name) => (name.into(), &unknown),
    };
    // SAFETY: the bytes are valid during the call.
    unsafe { (host.enter)(name.as_ptr(), name.len(), known, flags) }
}

/// Closes a frame that [`enter`] opened on this thread. The bytes that `text` points at must outlive this call.
pub(super) fn leave(
    host: &Host,
    ticket: u64,
    end: FrameEnd,
    outcome: Outcome,
    clock: ClockReading,
    mut text: &mut dyn FnMut() -> RawText,
) {
    unsafe extern "C" fn describe(context: *mut c_void, out: &mut RawText) {
        // SAFETY: the context points at `text`, which outlives the host's `leave`.
        let text = unsafe { &mut *context.cast::<&mut dyn FnMut() -> RawText>() };
        *out = text();
    }
    let describer = Describer { describe, context: (&raw mut text).cast() };
    // SAFETY: the host checks the ticket, and the describer lasts for the call.
    unsafe { (host.leave)(ticket, &Ending::new(end, outcome, clock, describer)) };
}
