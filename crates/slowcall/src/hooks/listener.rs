//! Code that runs around a hooked function.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering};

use slowcall_intercept::jumps::thread_pointer;
use slowcall_protocol::{Attachment, Invocation};

use super::callback::{BoxedCallback, Faults};
use super::{Entry, Return};

const MOST_DATA: usize = 1024;

thread_local! {
    /// How many guards keep listeners from running on this thread.
    static IGNORED: Cell<usize> = const { Cell::new(0) };
}

/// Callbacks for the entry and the return of a function.
///
/// They run on the calling thread and its stack, wherever the function is called: that can be inside `malloc` or a
/// signal handler. Hooked functions that they call run unhooked. A panic is [counted](super::Interceptor::faults),
/// and the call goes on.
pub trait Listener: Send + Sync + 'static {
    /// What is kept from a call's entry to its return: up to 1,024 bytes, aligned to at most eight.
    type Data: Copy + Default;

    /// Runs before the function.
    fn on_enter(&self, _call: &mut Entry, _data: &mut Self::Data) {}

    /// Runs after it, if `on_enter` ran. It does not for a call that is left by an exception or `longjmp`, nor for one
    /// that is made from code without unwind information or nested in over 1,024 others.
    fn on_leave(&self, _call: &mut Return, _data: &mut Self::Data) {}
}

/// While this lives, listeners do not run on some threads. Replacements still do.
#[must_use = "the threads are ignored only until this is dropped"]
#[derive(Debug)]
pub struct Ignoring {
    /// The setting to clear, or `None` if it is the current thread that is ignored.
    only_thread: Option<Arc<AtomicUsize>>,
    on_this_thread: PhantomData<*const ()>,
}

impl Ignoring {
    pub(super) fn current_thread() -> Self {
        IGNORED.set(IGNORED.get() + 1);
        Self { only_thread: None, on_this_thread: PhantomData }
    }

    pub(super) fn other_threads(only_thread: &Arc<AtomicUsize>) -> Self {
        only_thread.store(thread_pointer(), Ordering::Relaxed);
        Self { only_thread: Some(Arc::clone(only_thread)), on_this_thread: PhantomData }
    }
}

impl Drop for Ignoring {
    fn drop(&mut self) {
        match &self.only_thread {
            Some(only_thread) => only_thread.store(0, Ordering::Relaxed),
            None => IGNORED.set(IGNORED.get() - 1),
        }
    }
}

/// A listener on one address, in the form that the agent links into its list.
#[derive(Debug)]
pub(super) struct Linked {
    attachment: Box<Attachment>,
    _callbacks: [BoxedCallback; 2],
}

// SAFETY: the attachment only points at the callbacks and at other attachments, which any thread may read.
unsafe impl Send for Linked {}

impl Linked {
    pub fn new<L: Listener>(listener: &Arc<L>, faults: &Faults, only_thread: &Arc<AtomicUsize>) -> Self {
        const { assert!(size_of::<L::Data>() <= MOST_DATA && align_of::<L::Data>() <= align_of::<u64>()) };
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let entering = Arc::clone(listener);
        let leaving = Arc::clone(listener);
        let only_thread = Arc::clone(only_thread);
        let enter = BoxedCallback::new(faults, move |invocation: &mut Invocation| {
            if IGNORED.get() > 0 || ![0, thread_pointer()].contains(&only_thread.load(Ordering::Relaxed)) {
                return false;
            }
            let mut data = L::Data::default();
            let room = invocation.room.cast::<L::Data>();
            entering.on_enter(Entry::of(invocation), &mut data);
            if !room.is_null() {
                // SAFETY: the agent gives aligned room for the size that the attachment states.
                unsafe { room.write(data) };
            }
            true
        });
        let leave = BoxedCallback::new(faults, move |invocation: &mut Invocation| {
            // SAFETY: it is the room that `enter` filled for this call.
            let mut data = unsafe { invocation.room.cast::<L::Data>().read() };
            leaving.on_leave(Return::of(invocation), &mut data);
            true
        });
        // Another copy of this library has ids of its own, at another address.
        let id = (LAST_ID.fetch_add(1, Ordering::Relaxed) << 32) ^ &raw const LAST_ID as u64;
        let attachment = Box::new(Attachment {
            next: AtomicPtr::default(),
            id,
            data_len: size_of::<L::Data>(),
            enter: enter.callback(),
            leave: leave.callback(),
        });
        Self { attachment, _callbacks: [enter, leave] }
    }

    pub fn address(&self) -> u64 {
        &raw const *self.attachment as u64
    }
}
