//! Chooses the gate that a call returns through.

use slowcall_intercept::gates::{self, Gate, NoGate, Verdict};
use slowcall_protocol::recording_options;
use slowcall_record::layout::Untimed;

use crate::state::modules;
use crate::state::writers::WriteContext;

#[inline(always)]
pub fn gate_for(context: &WriteContext, return_address: usize) -> Result<Gate, Untimed> {
    let takes_any = context.recording.has(recording_options::ANY_CALLER);
    Gate::for_call(return_address, || judge(return_address, takes_any)).map_err(|missing| match missing {
        NoGate::Refused => Untimed::CallerWithoutUnwindInfo,
        NoGate::Exhausted => Untimed::OutOfGates,
        NoGate::Orphaned => Untimed::StackSwitch,
    })
}

/// A caller with no unwind entry is JIT code or a runtime's own stub, which may look for its return address.
#[cold]
fn judge(return_address: usize, takes_any: bool) -> Verdict {
    match modules::has_unwind_entry(return_address.wrapping_sub(1)) {
        // SAFETY: the address is in the code of a module, whose pages are readable.
        Some(true) if unsafe { gates::is_gate_return(return_address) } => Verdict::Refuse,
        Some(true) => Verdict::Divert,
        _ if takes_any => Verdict::Divert,
        Some(false) => Verdict::Refuse,
        None => Verdict::RefuseForNow,
    }
}

/// Why a call of a function that is only counted goes untimed.
///
/// A caller without unwind information comes first, as its calls would go untimed whatever the function.
#[inline(never)]
pub fn why_only_counted(context: &WriteContext, return_address: usize) -> Untimed {
    match gate_for(context, return_address) {
        Err(Untimed::CallerWithoutUnwindInfo) if Gate::containing(return_address).is_none() => {
            Untimed::CallerWithoutUnwindInfo
        }
        _ => Untimed::CountedOnly,
    }
}
