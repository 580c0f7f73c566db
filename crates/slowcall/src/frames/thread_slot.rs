//! One thread's place in one store, and the opening and closing of its frames.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use slowcall_record::host::{ClockReading, Describer, Ending, Host, RawText, Slot};
use slowcall_record::layout::call_flags::SCOPED;
use slowcall_record::layout::{Call, Misuse, Untimed};
use slowcall_record::{Closed, FrameEnd, FrameText, Left, Measure, Offset, Outcome, Owner, Ticket, Ticks, Writer};

use super::profiler::Shared;
use super::store::Store;
use super::{Frame, quick};
use crate::system;

/// The name is [`slowcall_record::host::SECTION`].
#[cfg_attr(target_os = "linux", unsafe(link_section = ".slowcall.host"))]
static SLOT: Slot = Slot::empty();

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

pub(crate) fn forget_last() {
    LAST.set(ptr::null());
    quick::forget();
}

/// Whether the global frames also go into a supervisor's recording.
#[inline(always)]
pub(super) fn has_host() -> bool {
    SLOT.host().is_some()
}

/// A worst call's description, and its callers as lines of function, file and line number with tabs between.
#[derive(Clone, Debug, Default)]
pub struct Words {
    #[doc(hidden)]
    pub description: String,
    #[doc(hidden)]
    pub stack: String,
}

impl Words {
    fn as_frame_text(&self) -> FrameText<'_> {
        FrameText { description: self.description.as_bytes(), stack: self.stack.as_bytes() }
    }
}

pub(super) struct ThreadSlot {
    /// Used only within one method at a time. While one runs a description, `is_describing` keeps the others out.
    writer: UnsafeCell<ManuallyDrop<Writer<'static>>>,
    is_describing: Cell<bool>,
    pub store: Arc<Store>,
    /// Identifies its profiler, which may be gone.
    profiler: std::sync::Weak<Shared>,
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
    /// The calling thread's thread slot in a profiler's current store.
    #[inline(always)]
    pub fn current(shared: &Arc<Shared>) -> Option<Rc<Self>> {
        let last = LAST.get();
        // SAFETY: while `LAST` is set, `THREAD_SLOTS` holds a count of the `Rc` that it points into.
        unsafe {
            if last.is_null() || Arc::as_ptr(&(*last).store) != shared.current.load(Ordering::Relaxed) {
                return Self::find(shared);
            }
            Rc::increment_strong_count(last);
            Some(Rc::from_raw(last))
        }
    }

    #[cold]
    fn find(shared: &Arc<Shared>) -> Option<Rc<Self>> {
        let store = shared.store();
        let find = |ThreadSlots(thread_slots): &ThreadSlots| {
            let mut thread_slots = thread_slots.try_borrow_mut().ok()?;
            forget_last();
            let is_ours = |thread_slot: &Rc<Self>| thread_slot.profiler.as_ptr() == Arc::as_ptr(shared);
            let previous = thread_slots.iter().rfind(|thread_slot| is_ours(thread_slot)).cloned();
            let thread_slot = match previous {
                Some(thread_slot) if Arc::ptr_eq(&thread_slot.store, &store) => thread_slot,
                _ => {
                    let dropped =
                        previous.map_or(0, |thread_slot| thread_slot.depth() + thread_slot.dropped_frames.get());
                    thread_slots.retain(|thread_slot| {
                        (!is_ours(thread_slot) && thread_slot.profiler.strong_count() > 0) || thread_slot.has_guard()
                    });
                    thread_slots.push(Rc::new(Self::new(shared, store, dropped)?));
                    Rc::clone(thread_slots.last()?)
                }
            };
            LAST.set(Rc::as_ptr(&thread_slot));
            Some(thread_slot)
        };
        THREAD_SLOTS.try_with(find).ok()?
    }

    /// The calling thread's thread slot in the store with this number, which may have been replaced.
    pub fn in_store(number: u32) -> Option<Rc<Self>> {
        let find = |ThreadSlots(thread_slots): &ThreadSlots| {
            thread_slots.try_borrow().ok()?.iter().find(|thread_slot| thread_slot.store.number == number).cloned()
        };
        THREAD_SLOTS.try_with(find).ok()?
    }

    fn has_guard(&self) -> bool {
        let is_guarded = |call: &Call| call.flags.get() & SCOPED != 0;
        self.with_writer(|writer| Some(writer.open_calls().any(is_guarded))).unwrap_or(true)
    }

    /// Lets the thread's next guarded frames go the quick way, for as long as their profiler is in `mode`.
    pub fn offer_shortcut(&self, mode: u64) {
        if self.store.uses_counter && (mode >> 32) as u32 == self.store.number {
            // SAFETY: the store is private. The shortcut stays on this thread, and is forgotten when this thread slot, which
            // keeps the store alive, is dropped, and before a description.
            self.with_writer(|writer| unsafe {
                quick::remember(mode, writer.shortcut());
                Some(())
            });
        }
    }

    pub fn ticket_at(&self, depth: usize) -> Option<Ticket> {
        self.with_writer(|writer| Some(writer.ticket_at(depth)))
    }

    fn new(shared: &Arc<Shared>, store: Arc<Store>, dropped_frames: usize) -> Option<Self> {
        let writer = store.recorder.claim(Owner { tid: system::thread_id(), pid: std::process::id() }, None)?;
        let mut name = [0; 16];
        name.iter_mut()
            .zip(std::thread::current().name().unwrap_or_default().bytes())
            .for_each(|(place, byte)| *place = byte);
        writer
            .block()
            .name
            .iter()
            .zip(name.as_chunks().0)
            .for_each(|(field, word)| field.set(u64::from_le_bytes(*word)));
        Some(Self {
            writer: UnsafeCell::new(ManuallyDrop::new(writer)),
            is_describing: Cell::new(false),
            store,
            profiler: Arc::downgrade(shared),
            is_global: shared.is_global,
            dropped_frames: Cell::new(dropped_frames),
        })
    }

    #[inline(always)]
    fn with_writer<T>(&self, work: impl FnOnce(&mut Writer<'static>) -> Option<T>) -> Option<T> {
        // SAFETY: the thread slot stays on its thread, and the only foreign code that runs during `work` is a description,
        // during which `is_describing` is set.
        if self.is_describing.get() { None } else { work(unsafe { &mut *self.writer.get() }) }
    }

    pub fn depth(&self) -> usize {
        self.with_writer(|writer| Some(writer.open_calls().count())).unwrap_or(0)
    }

    #[inline(always)]
    fn host(&self) -> Option<&'static Host> {
        SLOT.host().filter(|_| self.is_global)
    }

    /// Opens a frame, and gives its ticket and when it began, which is zero unless it `is_timed`.
    #[inline(always)]
    pub fn enter(&self, frame: Named, flags: u32, is_timed: bool) -> Option<(Ticket, u64)> {
        self.with_writer(|writer| {
            let (call, ticket) = writer.prepare_frame(frame.record_in(&self.store)?, flags)?;
            call.as_frame().host_ticket.set(self.host().map_or(0, |host| frame.enter_in(host, flags)));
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
        describe: impl FnOnce() -> Words,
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
        describe: &mut dyn FnMut() -> Words,
    ) -> Option<Ticks> {
        let frame = writer.frame(ticket)?;
        if frame.call.start.get() == Ticks::ZERO && end != FrameEnd::Placeholder {
            end = FrameEnd::Untimed;
        }
        let now = if end == FrameEnd::Untimed { 0 } else { self.store.now() };
        // The call is described once, though it may be a worst call in both recordings.
        let mut words = None;
        if let (Some(host), host_ticket @ 1..) = (self.host(), frame.call.as_frame().host_ticket.get()) {
            let clock = ClockReading { now: Ticks(now), uses_counter: self.store.uses_counter };
            leave_in(host, host_ticket, end, outcome, clock, &mut || {
                RawText::new(words.get_or_insert_with(|| self.describe(describe)).as_frame_text())
            });
        }
        match writer.leave_frame(frame, end, outcome, now) {
            Left::Timed(closed) => {
                if closed.is_worst {
                    self.keep(writer, &closed, &end, words, describe);
                }
                Some(closed.elapsed)
            }
            Left::Discarded { children } => Some(children),
            Left::Untimed => None,
        }
    }

    #[cold]
    fn describe(&self, describe: &mut dyn FnMut() -> Words) -> Words {
        quick::forget();
        self.is_describing.set(true);
        let words = catch_unwind(AssertUnwindSafe(describe));
        self.is_describing.set(false);
        words.inspect_err(|_| self.store.recorder.misuse(Misuse::DescriptionFailed)).unwrap_or_default()
    }

    /// `words` are what `describe` gave, if it has been called already.
    #[cold]
    fn keep(
        &self,
        writer: &mut Writer<'static>,
        closed: &Closed,
        end: &FrameEnd,
        mut words: Option<Words>,
        describe: &mut dyn FnMut() -> Words,
    ) {
        let words = &mut words;
        writer.keep_frame(closed, end, &*self.store, move || {
            Option::get_or_insert_with(words, || self.describe(describe)).as_frame_text()
        });
    }
}

/// Closes a frame in the host. The bytes that `text` points at must outlive this call.
fn leave_in(
    host: &Host,
    ticket: u64,
    end: FrameEnd,
    outcome: Outcome,
    clock: ClockReading,
    mut text: &mut dyn FnMut() -> RawText,
) {
    unsafe extern "C" fn describe(context: *mut c_void, out: &mut RawText) {
        // SAFETY: the context points at `text`, which outlives the host's `leave`.
        let text = unsafe { &mut *context.cast::<&mut dyn FnMut() -> RawText>() };
        *out = text();
    }
    let describer = Describer { describe, context: (&raw mut text).cast() };
    // SAFETY: the ticket is the one that the host gave on this thread.
    unsafe { (host.leave)(ticket, &Ending::new(end, outcome, clock, describer)) };
}

#[inline(always)]
pub(super) fn outcome(is_unwound: bool) -> Outcome {
    if is_unwound { Outcome::Unwound } else { Outcome::Returned }
}

pub(super) fn once(describe: impl FnOnce() -> Words) -> impl FnMut() -> Words {
    let mut describe = Some(describe);
    move || describe.take().map(|describe| describe()).unwrap_or_default()
}

/// A frame's name, in either form.
#[derive(Clone, Copy)]
pub(super) enum Named<'a> {
    Frame(&'a Frame),
    Bytes(&'a [u8]),
}

impl Named<'_> {
    #[inline(always)]
    pub fn record_in(self, store: &Store) -> Option<Offset> {
        match self {
            Self::Frame(frame) => frame.record_in(store),
            Self::Bytes(name) => store.recorder.frame_for(name),
        }
    }

    #[inline(never)]
    fn enter_in(self, host: &Host, flags: u32) -> u64 {
        let unknown = AtomicU64::new(0);
        let (name, known) = match self {
            Self::Frame(frame) => (frame.name(), &frame.known_to_host),
            Self::Bytes(name) => (name.into(), &unknown),
        };
        // SAFETY: the bytes are valid during the call.
        unsafe { (host.enter)(name.as_ptr(), name.len(), known, flags) }
    }
}
