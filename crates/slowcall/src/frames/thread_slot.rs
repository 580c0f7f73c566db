//! One thread's place in one store, and the opening and closing of its frames.

use std::cell::{Cell, UnsafeCell};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use slowcall_record::host::{ClockReading, Host, RawText};
use slowcall_record::layout::call_flags::SCOPED;
use slowcall_record::layout::{Call, Misuse, Untimed};
use slowcall_record::{Closed, FrameEnd, Left, Measure, Outcome, Owner, Ticket, Ticks, Writer};

use super::frame::Named;
use super::shared::Shared;
use super::store::Store;
use super::text::{CallText, once};
use super::{host, quick};
use crate::system;

pub(super) struct ThreadSlot {
    /// Used only within one method at a time. While one runs a description, `is_describing` keeps the others out.
    writer: UnsafeCell<ManuallyDrop<Writer<'static>>>,
    is_describing: Cell<bool>,
    pub store: Arc<Store>,
    /// Identifies its profiler, which may be gone.
    profiler: Weak<Shared>,
    is_global: bool,
    /// Frames that a reset dropped, whose leaves are no misuse.
    dropped_frames: Cell<usize>,
}

impl Drop for ThreadSlot {
    fn drop(&mut self) {
        quick::forget();
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::take(self.writer.get_mut()) }.release(Untimed::ProcessEnded);
    }
}

impl ThreadSlot {
    pub fn new(shared: &Arc<Shared>, store: Arc<Store>, dropped_frames: usize) -> Option<Self> {
        let writer = store.recorder.claim(Owner { tid: system::thread_id(), pid: std::process::id() }, None)?;
        name_thread(&writer);
        Some(Self {
            writer: UnsafeCell::new(ManuallyDrop::new(writer)),
            is_describing: Cell::new(false),
            store,
            profiler: Arc::downgrade(shared),
            is_global: shared.is_global,
            dropped_frames: Cell::new(dropped_frames),
        })
    }

    pub fn belongs_to(&self, shared: &Arc<Shared>) -> bool {
        self.profiler.as_ptr() == Arc::as_ptr(shared)
    }

    /// Whether its profiler is gone.
    pub fn is_orphan(&self) -> bool {
        self.profiler.strong_count() == 0
    }

    /// How many frames the program has yet to leave, counting those that earlier resets dropped.
    pub fn frames_to_leave(&self) -> usize {
        self.depth() + self.dropped_frames.get()
    }

    pub fn has_guard(&self) -> bool {
        let is_guarded = |call: &Call| call.flags.get() & SCOPED != 0;
        self.with_writer(|writer| Some(writer.open_calls().any(is_guarded))).unwrap_or(true)
    }

    /// Lets the thread's next guarded frames go the quick way, for as long as their profiler is in `mode`.
    pub fn offer_shortcut(&self, mode: u64) {
        if self.store.uses_counter && (mode >> 32) as u32 == self.store.number {
            // SAFETY: the store is private. The shortcut stays on this thread. It is forgotten before a description,
            // and when this thread slot, which keeps the store alive, is dropped.
            self.with_writer(|writer| unsafe {
                quick::remember(mode, writer.shortcut());
                Some(())
            });
        }
    }

    pub fn ticket_at(&self, depth: usize) -> Option<Ticket> {
        self.with_writer(|writer| Some(writer.ticket_at(depth)))
    }

    #[inline(always)]
    fn with_writer<T>(&self, work: impl FnOnce(&mut Writer<'static>) -> Option<T>) -> Option<T> {
        // SAFETY: the thread slot stays on its thread, and the only foreign code that runs during `work` is a
        // description, during which `is_describing` is set.
        if self.is_describing.get() { None } else { work(unsafe { &mut *self.writer.get() }) }
    }

    pub fn depth(&self) -> usize {
        self.with_writer(|writer| Some(writer.open_calls().count())).unwrap_or(0)
    }

    #[inline(always)]
    fn host(&self) -> Option<&'static Host> {
        host::get().filter(|_| self.is_global)
    }

    /// Opens a frame, and gives its ticket and when it began, which is zero unless it `is_timed`.
    #[inline(always)]
    pub fn enter(&self, frame: Named, flags: u32, is_timed: bool) -> Option<(Ticket, u64)> {
        self.with_writer(|writer| {
            let (call, ticket) = writer.prepare_frame(frame.record_in(&self.store)?, flags)?;
            call.as_frame().host_ticket.set(self.host().map_or(0, |host| host::enter(host, frame, flags)));
            let mut now = 0;
            if is_timed {
                now = self.store.now();
                if writer.is_upkeep_due(now) {
                    now = writer.upkeep(now, &*self.store);
                }
            }
            writer.begin(call, now);
            Some((ticket, now))
        })
    }

    /// Notes an `enter` that got no record, so that its `leave` closes nothing.
    #[inline(always)]
    pub fn skip_enter(&self) {
        self.with_writer(|writer| Some(writer.unrecorded_frames())).inspect(|open| open.add(1));
    }

    /// The frame that a `leave` is to close, if any.
    #[inline(always)]
    pub fn ticket_for_leave(&self) -> Option<Ticket> {
        self.with_writer(|writer| {
            let unrecorded = writer.unrecorded_frames();
            match unrecorded.get() {
                0 if writer.depth() == 0 => match self.dropped_frames.get().checked_sub(1) {
                    Some(left) => self.dropped_frames.set(left),
                    None => self.store.recorder.misuse(Misuse::LeaveWithoutEnter),
                },
                0 if writer.top().flags.get() & SCOPED != 0 => self.store.recorder.misuse(Misuse::LeaveOfGuardedFrame),
                0 => return Some(writer.top_ticket()),
                open => unrecorded.set(open - 1),
            }
            None
        })
    }

    /// Closes a frame, at `now` if the clock has been read already. Gives the time that it lasted, or for a placeholder
    /// that of its children.
    #[inline(always)]
    pub fn leave(
        &self,
        ticket: Ticket,
        end: FrameEnd,
        outcome: Outcome,
        now: Option<u64>,
        describe: impl FnOnce() -> CallText,
    ) -> Ticks {
        let ticks = self.with_writer(|writer| {
            let call = writer.top();
            let is_plain = ticket.depth() == writer.depth()
                && call.as_frame().host_ticket.get() | call.as_frame().unrecorded_frames.get() == 0;
            if !is_plain || !matches!(end, FrameEnd::Whole) {
                return self.leave_unusual(writer, ticket, end, outcome, &mut once(describe));
            }
            // What is left of `Writer::leave_frame` for a whole frame that is the innermost.
            if call.start.get() == Ticks::ZERO {
                writer.leave_untimed(Untimed::SamplingOnly);
                return None;
            }
            let closed = writer.close(now.unwrap_or_else(|| self.store.now()), outcome, Measure::Wall)?;
            if closed.is_worst {
                self.keep(writer, &closed, &FrameEnd::Whole, None, &mut once(describe));
            }
            Some(closed.elapsed)
        });
        ticks.unwrap_or_default()
    }

    #[inline(never)]
    fn leave_unusual(
        &self,
        writer: &mut Writer<'static>,
        ticket: Ticket,
        mut end: FrameEnd,
        outcome: Outcome,
        describe: &mut dyn FnMut() -> CallText,
    ) -> Option<Ticks> {
        let frame = writer.frame(ticket)?;
        if frame.call.start.get() == Ticks::ZERO && end != FrameEnd::Placeholder {
            end = FrameEnd::Untimed;
        }
        let now = if end == FrameEnd::Untimed { 0 } else { self.store.now() };
        // The call is described once, though it may be a worst call in both recordings.
        let mut call_text = None;
        if let (Some(host), host_ticket @ 1..) = (self.host(), frame.call.as_frame().host_ticket.get()) {
            let clock = ClockReading { now: Ticks(now), uses_counter: self.store.uses_counter };
            host::leave(host, host_ticket, end, outcome, clock, &mut || {
                RawText::new(call_text.get_or_insert_with(|| self.describe(describe)).as_frame_text())
            });
        }
        match writer.leave_frame(frame, end, outcome, now) {
            Left::Timed(closed) => {
                if closed.is_worst {
                    self.keep(writer, &closed, &end, call_text, describe);
                }
                Some(closed.elapsed)
            }
            Left::Discarded { children } => Some(children),
            Left::Untimed => None,
        }
    }

    #[cold]
    fn describe(&self, describe: &mut dyn FnMut() -> CallText) -> CallText {
        quick::forget();
        self.is_describing.set(true);
        let call_text = catch_unwind(AssertUnwindSafe(describe));
        self.is_describing.set(false);
        call_text.inspect_err(|_| self.store.recorder.misuse(Misuse::DescriptionFailed)).unwrap_or_default()
    }

    /// `call_text` is what `describe` gave, if it has been called already.
    #[cold]
    fn keep(
        &self,
        writer: &mut Writer<'static>,
        closed: &Closed,
        end: &FrameEnd,
        mut call_text: Option<CallText>,
        describe: &mut dyn FnMut() -> CallText,
    ) {
        let call_text = &mut call_text;
        // Only the command can unwind one.
        let native_stack = || None;
        writer.keep_frame(
            closed,
            end,
            &*self.store,
            move || Option::get_or_insert_with(call_text, || self.describe(describe)).as_frame_text(),
            native_stack,
        );
    }
}

/// Gives the writer's block as much of the calling thread's name as fits.
fn name_thread(writer: &Writer) {
    let thread = std::thread::current();
    let mut bytes = thread.name().unwrap_or_default().bytes();
    for field in &writer.block().name {
        field.set(u64::from_le_bytes(std::array::from_fn(|_| bytes.next().unwrap_or(0))));
    }
}

#[inline(always)]
pub(super) fn outcome(is_unwound: bool) -> Outcome {
    if is_unwound { Outcome::Unwound } else { Outcome::Returned }
}
