//! Where the stub enters Rust for a function that is hooked only for listeners.

use slowcall_intercept::stubs::{Entry, Handler, Return};

use super::Hooks;
use crate::call::listeners;
use crate::state::site::Site;
use crate::state::thread::Thread;

/// Handles the ordinary call, or changes nothing and hands it on to [`Hooks`].
pub struct ListenerHooks;

// SAFETY: as for `Hooks`.
unsafe impl Handler for ListenerHooks {
    unsafe extern "C" fn on_entry(entry: &mut Entry) {
        // SAFETY: every thunk pushes the address of its site, which lasts as long as the patched code.
        let site = unsafe { &*(entry.value_then_code as *const Site) };
        if !site.is_listened_to() {
            entry.run_undiverted(site.body);
        } else if !listeners::on_ordinary_entry(Thread::current(), site, entry) {
            // SAFETY: the entry is as the stub made it.
            unsafe { Hooks::on_entry(entry) }
        }
    }

    unsafe extern "C" fn on_return(frame: &mut Return) {
        // SAFETY: the frame is as the stub made it.
        unsafe { Hooks::on_return(frame) }
    }
}
