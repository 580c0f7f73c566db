//! Counts a thread's allocations, for the `mallocs` and `malloc-bytes` samplers.
//!
//! A call that one allocator makes of another is part of the first, and is not counted. A probe sees no return, so such
//! a call is known by its return address: that is in an allocator's code or, after a jump, still the first call's.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::Entry;
use slowcall_protocol::{AllocatorKind, MALLOC_BYTES, MALLOCS};

use crate::state::thread::Thread;

/// The start and the length of each allocator that has been called.
static CODE: [[AtomicUsize; 2]; AllocatorKind::MOST] =
    [const { [const { AtomicUsize::new(0) }; 2] }; AllocatorKind::MOST];

/// Runs at the entry of the allocator at `function`.
pub fn count(thread: &Thread, kind: AllocatorKind, function: usize, entry: &Entry) {
    note_code(kind, function);
    let return_address = Gate::containing(entry.return_address).map_or(entry.return_address, Gate::return_address);
    let caller = [entry.return_slot(), return_address];
    let arguments = &entry.registers.arguments;
    let may_relay = arguments[0] < usize::from(kind.relays_below);
    let previous = thread.relaying_allocation.replace(if may_relay { caller } else { [0; 2] });
    let is_relayed = previous == caller && kind.relays_below == 0;
    if is_relayed || is_in_allocator(return_address) {
        return;
    }
    let bytes = kind.bytes(|index| arguments.get(index).copied().unwrap_or(0));
    for (counter, amount) in [(&thread.counters[MALLOCS], 1), (&thread.counters[MALLOC_BYTES], bytes)] {
        counter.set(counter.get().wrapping_add(amount));
    }
}

/// It writes only what has changed, so that the threads can share the cache line.
fn note_code(kind: AllocatorKind, function: usize) {
    let Some(code) = CODE.get(usize::from(kind.index)) else { return };
    for (known, value) in code.iter().zip([function, kind.code_len as usize]) {
        if known.load(Relaxed) != value {
            known.store(value, Relaxed);
        }
    }
}

fn is_in_allocator(address: usize) -> bool {
    CODE.iter().any(|[start, len]| address.wrapping_sub(start.load(Relaxed)) < len.load(Relaxed))
}
