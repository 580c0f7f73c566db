//! The calling thread's thread slots, one for each store that it uses.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::quick;
use super::shared::Shared;
use super::thread_slot::ThreadSlot;

thread_local! {
    /// The thread slot that was used last. It is one of `THREAD_SLOTS`, or null.
    static LAST: Cell<*const ThreadSlot> = const { Cell::new(ptr::null()) };
    static THREAD_SLOTS: ThreadSlots = const { ThreadSlots(RefCell::new(Vec::new())) };
}

struct ThreadSlots(RefCell<Vec<Rc<ThreadSlot>>>);

impl Drop for ThreadSlots {
    fn drop(&mut self) {
        forget_last();
    }
}

/// Makes the thread's next frame look for its thread slot afresh.
pub(super) fn forget_last() {
    LAST.set(ptr::null());
    quick::forget();
}

/// The thread slot in a profiler's current store.
#[inline(always)]
pub(super) fn current(shared: &Arc<Shared>) -> Option<Rc<ThreadSlot>> {
    let last = LAST.get();
    // SAFETY: while `LAST` is set, `THREAD_SLOTS` holds a count of the `Rc` that it points into.
    unsafe {
        if last.is_null() || Arc::as_ptr(&(*last).store) != shared.current.load(Ordering::Relaxed) {
            return find_or_add(shared);
        }
        Rc::increment_strong_count(last);
        Some(Rc::from_raw(last))
    }
}

#[cold]
fn find_or_add(shared: &Arc<Shared>) -> Option<Rc<ThreadSlot>> {
    let store = shared.store();
    let find = |ThreadSlots(all): &ThreadSlots| {
        let mut all = all.try_borrow_mut().ok()?;
        forget_last();
        let previous = all.iter().rfind(|slot| slot.belongs_to(shared)).cloned();
        let slot = match previous {
            Some(slot) if Arc::ptr_eq(&slot.store, &store) => slot,
            _ => {
                let dropped_frames = previous.map_or(0, |slot| slot.frames_to_leave());
                all.retain(|slot| {
                    let is_stale = slot.belongs_to(shared) || slot.is_orphan();
                    !is_stale || slot.has_guard()
                });
                all.push(Rc::new(ThreadSlot::new(shared, store, dropped_frames)?));
                Rc::clone(all.last()?)
            }
        };
        LAST.set(Rc::as_ptr(&slot));
        Some(slot)
    };
    THREAD_SLOTS.try_with(find).ok()?
}

/// The thread slot in the store with this number, which may have been replaced.
#[inline(always)]
pub(super) fn in_store(number: u32) -> Option<Rc<ThreadSlot>> {
    let last = LAST.get();
    // SAFETY: as in `current`.
    unsafe {
        if last.as_ref().is_none_or(|slot| slot.store.number != number) {
            return find_in_store(number);
        }
        Rc::increment_strong_count(last);
        Some(Rc::from_raw(last))
    }
}

#[cold]
fn find_in_store(number: u32) -> Option<Rc<ThreadSlot>> {
    let find = |ThreadSlots(all): &ThreadSlots| {
        all.try_borrow().ok()?.iter().find(|slot| slot.store.number == number).cloned()
    };
    THREAD_SLOTS.try_with(find).ok()?
}
