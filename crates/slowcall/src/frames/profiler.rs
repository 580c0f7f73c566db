//! The profiler's handle: entering and leaving, and its modes.

use std::sync::{Arc, Once};

use slowcall_record::FrameEnd;
use slowcall_record::layout::call_flags::{RESUMED, SCOPED};
use slowcall_record::layout::{Misuse, Untimed};

use super::frame::Named;
use super::shared::Shared;
use super::text::CallText;
use super::thread_slot::ThreadSlot;
use super::thread_slot::outcome;
use super::{Builder, Frame, Guard, Profiled, fork, thread_slots};
use crate::system;

/// A call tree of frames, with a stack for each thread. Clones are handles to one tree.
///
/// Its memory is fixed. No misuse panics or closes a frame early: it is counted, and shown in the report. A forked
/// child starts with an empty tree.
///
/// ```
/// let frames = slowcall::FrameProfiler::new(64);
/// frames.enter("checkout");
/// {
///     let _validating = frames.frame("validate");
/// }
/// frames.leave();
/// let paths: Vec<_> = frames.paths().iter().map(|row| row.path.join(";")).collect();
/// assert_eq!(paths, ["checkout;validate", "checkout"]);
/// ```
#[derive(Clone)]
pub struct FrameProfiler(pub(super) Arc<Shared>);

impl FrameProfiler {
    /// A profiler whose tree has at most this many rows. The last is kept for `_overflow`, which takes the rest.
    pub fn new(max_paths: usize) -> Self {
        Self::builder().max_paths(max_paths).build()
    }

    /// For a profiler with other settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) fn from_builder(builder: Builder, is_global: bool) -> Self {
        watch_forks();
        Self(Arc::new(Shared::new(builder, is_global)))
    }

    /// Opens a frame, for [`leave`](Self::leave) to close on the same thread.
    pub fn enter(&self, name: impl AsRef<[u8]>) {
        self.enter_named(Named::Bytes(name.as_ref()));
    }

    #[doc(hidden)]
    pub fn enter_frame(&self, frame: &Frame) {
        self.enter_named(Named::Frame(frame));
    }

    #[inline(always)]
    fn enter_named(&self, name: Named) {
        if cfg!(feature = "off") {
            return;
        }
        match thread_slots::current(&self.0) {
            Some(thread_slot) if self.is_enabled() && thread_slot.enter(name, 0, self.is_timed()).is_some() => {}
            Some(thread_slot) => thread_slot.skip_enter(),
            None => self.count_without_thread_slot(name, 0),
        }
    }

    /// Closes the frame of this thread's last [`enter`](Self::enter).
    pub fn leave(&self) {
        self.leave_with(false, CallText::default);
    }

    /// The same, with a description that is worded only if the call is among the worst.
    pub fn leave_described(&self, describe: impl FnOnce() -> String) {
        self.leave_with(false, || CallText::describing(Some(describe)));
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn leave_with(&self, is_unwound: bool, describe: impl FnOnce() -> CallText) {
        if !cfg!(feature = "off")
            && let Some(thread_slot) = thread_slots::current(&self.0)
            && let Some(ticket) = thread_slot.ticket_for_leave()
        {
            thread_slot.leave(ticket, FrameEnd::Whole, outcome(is_unwound), None, describe);
        }
    }

    /// Opens a frame that lasts as long as its guard.
    pub fn frame(&self, name: impl AsRef<[u8]>) -> Guard {
        self.open(Named::Bytes(name.as_ref()), 0, self.is_timed()).0
    }

    /// The same, without looking the name up each time.
    #[inline(always)]
    pub fn scope(&self, frame: &Frame) -> Guard {
        Guard::open(self.0.mode(), frame, || self)
    }

    /// Makes a future one call of a frame, on whichever threads poll it.
    pub fn future<F: Future>(&self, frame: &'static Frame, future: F) -> Profiled<F> {
        Profiled::new(Some(self.clone()), frame, future)
    }

    /// Gives the guard, and when its frame began.
    pub(super) fn open(&self, name: Named, flags: u32, is_timed: bool) -> (Guard, u64) {
        if !self.is_enabled() {
            return (Guard::INERT, 0);
        }
        self.open_in(thread_slots::current(&self.0).as_deref(), name, flags, is_timed)
    }

    /// The same, for a profiler that is enabled and a caller that has looked for the thread's slot.
    #[inline(always)]
    pub(super) fn open_in(
        &self,
        thread_slot: Option<&ThreadSlot>,
        name: Named,
        flags: u32,
        is_timed: bool,
    ) -> (Guard, u64) {
        let Some(thread_slot) = thread_slot else {
            self.count_without_thread_slot(name, flags);
            return (Guard::INERT, 0);
        };
        match thread_slot.enter(name, flags | SCOPED, is_timed) {
            Some((ticket, now)) => {
                thread_slot.offer_shortcut(self.0.mode());
                (Guard::new(thread_slot.store.number, ticket.depth()), now)
            }
            None => (Guard::INERT, 0),
        }
    }

    #[cold]
    fn count_without_thread_slot(&self, name: Named, flags: u32) {
        let store = self.0.store();
        if let Some(function) = name.record_in(&store).filter(|_| flags & RESUMED == 0 && self.is_enabled()) {
            store.recorder.count_shared(function, Untimed::OutOfMemory);
        }
    }

    /// How many recorded frames the calling thread has open.
    pub fn depth(&self) -> usize {
        thread_slots::current(&self.0).map_or(0, |thread_slot| thread_slot.depth())
    }

    /// Forgets everything, open frames included. A running sampler goes on.
    pub fn reset(&self) {
        self.0.reset();
    }

    /// Switches recording on or off. Frames that are open end as they began.
    pub fn set_enabled(&self, is_enabled: bool) {
        self.0.set_enabled(is_enabled);
    }

    /// Whether it records.
    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.0.is_enabled()
    }

    /// In sampling-only mode frames are counted and no clock is read, so only the sampler says where the time goes.
    /// It is for loops so hot that timing each frame would measure only the timing.
    pub fn set_sampling_only(&self, is_on: bool) {
        self.0.set_timed(!is_on);
    }

    #[inline(always)]
    pub(super) fn is_timed(&self) -> bool {
        self.0.is_timed()
    }

    #[doc(hidden)]
    pub fn misuse(&self, kind: Misuse) {
        self.0.store().recorder.misuse(kind);
    }
}

/// Has every child that is forked from now on start new stores.
fn watch_forks() {
    extern "C" fn in_child() {
        fork::begin_generation();
        thread_slots::forget_last();
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| system::on_fork(in_child));
}

impl Default for FrameProfiler {
    fn default() -> Self {
        Self::builder().build()
    }
}

/// Two handles are equal if they are to one tree.
impl PartialEq for FrameProfiler {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for FrameProfiler {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("FrameProfiler").field("is_global", &self.0.is_global).finish_non_exhaustive()
    }
}
