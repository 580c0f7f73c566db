//! Counts a thread's allocations, for the `mallocs` and `malloc-bytes` samplers.

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::Entry;
use slowcall_protocol::{MALLOC_BYTES, MALLOCS, Probe};

use crate::state::thread::Thread;

/// `size_arguments` is a mask of the arguments whose product is the size. A `realloc` that jumps on to `malloc` is one
/// allocation.
pub fn count(thread: &Thread, probe: Probe, size_arguments: u64, entry: &Entry) {
    let gate = Gate::containing(entry.return_address);
    let caller = [entry.return_slot(), gate.map_or(entry.return_address, Gate::return_address)];
    let is_realloc = probe == Probe::Reallocate;
    if thread.last_realloc.replace(if is_realloc { caller } else { [0; 2] }) == caller && !is_realloc {
        return;
    }
    let factors = entry.registers.arguments.iter().enumerate().filter(|(index, _)| size_arguments & 1 << index != 0);
    let bytes = factors.fold(1u64, |product, (_, &factor)| product.saturating_mul(factor as u64));
    for (counter, amount) in [(&thread.counters[MALLOCS], 1), (&thread.counters[MALLOC_BYTES], bytes)] {
        counter.set(counter.get().wrapping_add(amount));
    }
}
