//! Gets the constructor in ahead of every other, so that their calls are seen and their threads don't exist yet.
//!
//! The agent is linked with `-z initfirst`, but the loader honours only the last library to ask, and before glibc 2.34
//! libpthread asks. So the constructor is an IFUNC. Its resolver runs while the agent is relocated, which is before
//! any constructor, and has the loader take the agent's constructor for that library's `DT_INIT`.

use core::ffi::{c_char, c_int};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::start;
use crate::os::link_map::{self, LinkMap, tag};

type Constructor = unsafe extern "C" fn(c_int, *const *const c_char, *mut *const c_char);

const INITIALISE_FIRST: usize = 0x20;

/// The entry that stands in for the `DT_INIT` of the library that runs first.
static STAND_IN: [AtomicUsize; 2] = [AtomicUsize::new(tag::INIT), AtomicUsize::new(0)];
/// The function that its real `DT_INIT` names, or zero.
static DISPLACED: AtomicUsize = AtomicUsize::new(0);

crate::arch::define_constructor!(resolve);

extern "C" fn resolve() -> Constructor {
    let asks = |map: &&LinkMap| map.value_of(tag::FLAGS_1).is_some_and(|flags| flags & INITIALISE_FIRST != 0);
    // SAFETY: the loader is relocating the agent, so it holds its lock or has no other thread.
    let maps = unsafe { link_map::all() };
    // When the agent is loaded late, it is itself the last to ask.
    if let Some(winner) = maps.filter(asks).last().filter(|map| !map.is_agent()) {
        stand_in_for(winner);
    }
    start::start
}

fn stand_in_for(map: &LinkMap) {
    let Some(init) = map.loader_entry(tag::INIT) else { return };
    DISPLACED.store(map.value_of(tag::INIT).map_or(0, |offset| map.bias.wrapping_add(offset)), Relaxed);
    STAND_IN[1].store((start_before_displaced as *const () as usize).wrapping_sub(map.bias), Relaxed);
    init.store(STAND_IN.as_ptr() as usize, Relaxed);
}

/// # Safety
/// Only the loader may call it, as a constructor.
unsafe extern "C" fn start_before_displaced(
    count: c_int,
    arguments: *const *const c_char,
    environment: *mut *const c_char,
) {
    // SAFETY: both get what the loader gives to every constructor. The second address is zero or a constructor's.
    unsafe {
        start::start(count, arguments, environment);
        if let Some(displaced) = core::mem::transmute::<usize, Option<Constructor>>(DISPLACED.load(Relaxed)) {
            displaced(count, arguments, environment);
        }
    }
}
