//! Where the stubs enter Rust, and what the agent does about the functions that it watches for its own sake.

mod allocations;
mod exec;
mod listeners;
mod marks;
mod probes;
mod remap;
mod samplers;
mod system_calls;
mod waits;
mod wakes;

use slowcall_intercept::stubs::{Entry, Handler, Return};
use slowcall_protocol::{Probe, WaitCall};

pub use self::listeners::ListenerHooks;
pub use self::marks::MarkHooks;
pub use self::samplers::SampledHooks;
pub use self::waits::Waits;
use crate::arch::{FastPath, SiteOffsets, ThreadOffsets};
use crate::call::{self, enter, leave, span_calls, stacks};
use crate::stalls;
use crate::state::site::Site;
use crate::state::thread::Thread;

/// What the stubs call, and where they find things.
pub struct Hooks;

// SAFETY: the agent is built for the baseline instruction set, uses no x87 code, and aborts rather than unwinds.
unsafe impl Handler for Hooks {
    #[inline(never)]
    unsafe extern "C" fn on_entry(entry: &mut Entry) {
        // SAFETY: every thunk pushes the address of its site, which lasts as long as the patched code.
        let site = unsafe { &*(entry.value_then_code as *const Site) };
        entry.run_undiverted(site.body);
        let thread = Thread::current();
        if thread.is_calling_out() {
            // The code that the agent calls keeps its jumps to itself, but can change the whole process.
            if let Some((probe @ (Probe::Remap | Probe::ModulesChanged), argument)) = site.probe() {
                probes::fire(probe, argument, site, entry, probes::Caller::Thread);
            }
            return;
        }
        let caller = if thread.is_vfork_child() { probes::Caller::VforkChild } else { probes::Caller::Thread };
        let undiverted = entry.route;
        let marks = if caller == probes::Caller::Thread { site.marks() } else { 0 };
        let awaits_return = marks != 0 && span_calls::on_entry(thread, marks, entry);
        match caller {
            probes::Caller::Thread if marks != 0 && !site.is_timed_or_counted() => {}
            probes::Caller::Thread => enter::on_entry(thread, site, entry),
            probes::Caller::VforkChild => enter::on_entry_of_vfork_child(site),
        }
        if awaits_return {
            span_calls::await_return(thread, marks, entry, undiverted);
        }
        match site.probe() {
            Some((Probe::Wait, argument)) => {
                if let Some(call) = WaitCall::from_word(argument).filter(|_| caller == probes::Caller::Thread) {
                    stalls::on_entry(call, 0, entry);
                }
            }
            Some((probe, argument)) => probes::fire(probe, argument, site, entry, caller),
            None => {}
        }
    }

    unsafe extern "C" fn on_return(frame: &mut Return) {
        let thread = Thread::current();
        if leave::on_sampled_return(thread, frame) {
            return;
        }
        if stalls::on_return(frame) {
            // No later return at this slot may take the reading for its own.
            return thread.handed_on.set([0; 2]);
        }
        if !call::listeners::on_ordinary_return(thread, frame) {
            on_any_return(frame);
        }
    }
}

/// It is kept apart, so that the short ways before it need no large stack frame.
#[inline(never)]
fn on_any_return(frame: &mut Return) {
    leave::on_return(frame);
}

// SAFETY: the offsets are those of the agent's own thread and site.
unsafe impl FastPath for Hooks {
    const THREAD: ThreadOffsets = Thread::OFFSETS;
    const SITE: SiteOffsets = Site::OFFSETS;
    const NEAR: usize = stacks::NEAR;
}
