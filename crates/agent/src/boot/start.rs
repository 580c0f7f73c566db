//! The agent's constructor.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Release;

use slowcall_intercept::sys::Descriptor;
use slowcall_protocol::Contact;

use crate::arch;
use crate::commands::conversation;
use crate::events::{Hooks, ListenerHooks, MarkHooks, SampledHooks, Waits};
use crate::os::{link_map, process, program};
use crate::state::supervisor;

/// The constructor. A second call does nothing.
///
/// # Safety
/// Only the loader may call it.
pub unsafe extern "C" fn start(_: c_int, arguments: *const *const c_char, environment: *mut *const c_char) {
    static WAS_CALLED: AtomicBool = AtomicBool::new(false);
    if WAS_CALLED.swap(true, Release) {
        return;
    }
    // SAFETY: the loader passes the program's own arguments and environment. It has no other thread if the agent was
    // preloaded. The entries that ask for that outlast start-up only where the loader ignores them as insecure.
    let contact = unsafe { (libc::getauxval(libc::AT_SECURE) == 0).then(|| take_contact(environment)).flatten() };
    // SAFETY: nothing is hooked yet.
    unsafe { arch::learn_machine() };
    if process::start().is_err() {
        return;
    }
    arch::set_up_stubs::<Hooks, MarkHooks>();
    arch::set_up_wait_stubs::<Hooks, Waits>();
    arch::set_up_short_stubs::<SampledHooks, ListenerHooks>();
    // SAFETY: nothing is hooked yet, and the loader passes the program's own arguments.
    unsafe { program::learn(*arguments) };
    supervisor::set_contact(contact.unwrap_or_default(), 0);
    conversation::report_modules();
    // SAFETY: the loader is running a constructor, so it holds its lock or has no other thread.
    if let Some(map) = unsafe { link_map::all() }.find(|map| map.is_agent()) {
        // The name that it had is that of a closed descriptor, which a debugger would look for among its own.
        map.rename(if contact.is_some() { supervisor::agent_path() } else { c"slowcall-agent".as_ptr() });
    }
}

/// Removes the two entries that brought the agent here, and closes the descriptor that it was loaded from.
///
/// # Safety
/// `environment` must be null or the process's own, and no other thread may be using it.
unsafe fn take_contact(environment: *mut *const c_char) -> Option<Contact> {
    if environment.is_null() {
        return None;
    }
    // SAFETY: the caller's promise: the list ends with a null, and each entry is a C string.
    unsafe {
        let count = (0..).take_while(|&index| !(*environment.add(index)).is_null()).count();
        let added = environment.add(count.checked_sub(2)?);
        let (descriptor, contact) = Contact::from_environment(CStr::from_ptr(*added.add(1)).to_bytes())?;
        // Some programs find the auxiliary vector past the list's end, so the spare words become an entry of it.
        added.write(core::ptr::null());
        added.add(1).write(libc::AT_IGNORE as *const c_char);
        drop(Descriptor::own(descriptor));
        Some(contact)
    }
}
