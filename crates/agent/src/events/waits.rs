//! Where the stubs enter Rust for a function that is hooked only for stalls.

use slowcall_intercept::stubs::{Entry, Handler, Return};
use slowcall_protocol::{Probe, WaitCall};

use crate::stalls;
use crate::state::site::Site;
use crate::state::thread::Thread;

pub struct Waits;

// SAFETY: as for `Hooks`.
unsafe impl Handler for Waits {
    unsafe extern "C" fn on_entry(entry: &mut Entry) {
        // SAFETY: every thunk pushes the address of its site, which lasts as long as the patched code.
        let site = unsafe { &*(entry.value_then_code as *const Site) };
        entry.run_undiverted(site.body);
        let thread = Thread::current();
        if let Some((Probe::Wait, argument)) = site.probe()
            && let Some(call) = WaitCall::from_word(argument)
            && !thread.is_calling_out()
            && !thread.is_vfork_child()
        {
            stalls::on_entry(call, 0, entry);
        }
    }

    /// All gates return to `Hooks`.
    unsafe extern "C" fn on_return(_: &mut Return) {}
}
