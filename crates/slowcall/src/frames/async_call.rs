//! An async call that learns at which nested frames it waited.
//!
//! A nested call is taken to be awaited for as long as each poll of its caller polls it too. When it ends, it leaves a
//! note on the thread, which the caller collects before its own poll ends. No call points at another, so either may
//! move to another thread or be dropped at any time.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use slowcall_record::{Polled, Ticks};

use super::awaits::{Awaits, Ending, Label, Moment, SHORTEST_WAIT, Wait};
use super::{CallText, Frame, FrameProfiler, Guard, Polls};

/// Bounds the notes that no caller collects.
const MOST_NOTES: usize = 256;

thread_local! {
    /// The innermost poll that is under way.
    static POLLING: Cell<Position> = const { Cell::new(Position::NONE) };
    static NEXT_SERIAL: Cell<u16> = const { Cell::new(0) };
    /// Spares an ordinary poll the look at `NOTES`.
    static HAS_NOTES: Cell<bool> = const { Cell::new(false) };
    static NOTES: RefCell<VecDeque<Note>> = const { RefCell::new(VecDeque::new()) };
}

/// Tells a call from the others that are polled with it. Zero is no call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct CallId(u64);

impl CallId {
    /// On a coarse clock nested calls start together, so a serial number goes in the top bits.
    fn new(started: Ticks) -> Self {
        let serial = NEXT_SERIAL.replace(NEXT_SERIAL.get().wrapping_add(1));
        Self(started.0 ^ u64::from(serial) << 48)
    }
}

/// Where a call stands during one of its polls.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    call: CallId,
    /// How many polls came before.
    number: u64,
    /// The time between its polls so far.
    suspended: Ticks,
}

impl Position {
    /// For no poll, or one that is not timed.
    const NONE: Self = Self { call: CallId(0), number: 0, suspended: Ticks::ZERO };
}

/// What a call that has ended tells its caller.
struct Note {
    caller: CallId,
    /// The store whose clock its times are by.
    store: u32,
    /// The caller's last poll that polled it.
    last_poll: u64,
    /// The caller fills in its suspended time at the end.
    wait: Wait,
}

/// The unbroken run of a caller's polls that have polled a call.
#[derive(Debug, Default)]
struct Run {
    caller: CallId,
    last_poll: u64,
    from: Moment,
}

#[derive(Debug, Default)]
pub(super) struct AsyncCall {
    polls: Polls,
    latest: Position,
    /// When the latest poll began.
    resumed: Ticks,
    /// The poll that the latest one is inside. A span that is entered twice at once must keep it for each entry.
    pub outer: Position,
    run: Run,
    awaits: Option<Box<Awaits>>,
}

impl AsyncCall {
    /// Whether the call has been counted and has not ended.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.polls.is_open()
    }

    pub fn resume(&mut self, profiler: &FrameProfiler, frame: &Frame) -> Guard {
        let (guard, position) = self.start(profiler, frame);
        let outer = POLLING.replace(position);
        if position.number == 0 || outer.call != self.run.caller || outer.number > self.run.last_poll + 1 {
            self.run.caller = outer.call;
            self.run.from = Moment { now: self.resumed, suspended: outer.suspended };
        }
        self.run.last_poll = outer.number;
        self.outer = outer;
        guard
    }

    /// Ends a poll that is not the last.
    #[inline]
    pub fn pause(&mut self, guard: Guard) {
        self.leave();
        self.polls.pause(guard);
    }

    /// Ends the last poll.
    #[inline(always)]
    pub fn finish(&mut self, guard: Guard, label: Label, is_unwound: bool, describe: impl FnOnce() -> CallText) {
        self.leave();
        if self.latest.suspended < SHORTEST_WAIT {
            self.polls.finish(guard, is_unwound, describe);
        } else {
            self.finish_after_waiting(guard, (label, Ending::Finished), is_unwound, describe);
        }
    }

    /// Ends the call between polls.
    pub fn finish_idle(
        &mut self,
        profiler: &FrameProfiler,
        frame: &Frame,
        end: (Label, Ending),
        is_unwound: bool,
        describe: impl FnOnce() -> CallText,
    ) {
        if !self.is_open() {
            return;
        }
        let (guard, _) = self.start(profiler, frame);
        self.polls.uncount_poll();
        if HAS_NOTES.get() {
            // The calls inside a future are dropped just before it is.
            self.collect_notes(Ticks::ZERO);
        }
        self.finish_after_waiting(guard, end, is_unwound, describe);
    }

    #[inline(always)]
    fn start(&mut self, profiler: &FrameProfiler, frame: &Frame) -> (Guard, Position) {
        let (guard, now) = self.polls.start(profiler, frame);
        let &Polled { started, busy, polls } = self.polls.so_far();
        let mut position = Position::NONE;
        if now != Ticks::ZERO {
            let call = if polls == 0 { CallId::new(started) } else { self.latest.call };
            position = Position { call, number: polls, suspended: now.saturating_sub(started).saturating_sub(busy) };
        }
        // After a reset, the rest of the call counts as a new one.
        if position.number == 0 && self.awaits.is_some() {
            self.awaits = None;
        }
        self.latest = position;
        self.resumed = now;
        (guard, position)
    }

    #[inline]
    fn leave(&mut self) {
        // Spans can be left out of order, and then nobody knows who is being polled.
        if POLLING.replace(self.outer).call != self.latest.call {
            POLLING.set(Position::NONE);
        }
        if HAS_NOTES.get() {
            self.collect_notes(self.resumed);
            if self.outer.call == Position::NONE.call {
                discard_notes();
            }
        }
    }

    /// Takes the notes for this call. It uses those of calls that were awaited until they ended, at `since` or later.
    #[cold]
    fn collect_notes(&mut self, since: Ticks) {
        let _ = NOTES.try_with(|notes| {
            let mut notes = notes.borrow_mut();
            // Those for outer calls are older.
            let others = notes.iter().rposition(|note| note.caller != self.latest.call);
            for Note { store, last_poll, mut wait, .. } in notes.drain(others.map_or(0, |index| index + 1)..) {
                // A future is pending until it is dropped, but a span may stay open long after its work is done.
                let unpolled = u64::from(wait.ending == Ending::Cancelled);
                if store == self.polls.store() && last_poll + unpolled >= self.latest.number && wait.to.now >= since {
                    wait.to.suspended = self.latest.suspended;
                    self.awaits.get_or_insert_default().add(wait);
                }
            }
            HAS_NOTES.set(!notes.is_empty());
        });
    }

    #[inline(never)]
    fn finish_after_waiting(
        &mut self,
        guard: Guard,
        (label, ending): (Label, Ending),
        is_unwound: bool,
        describe: impl FnOnce() -> CallText,
    ) {
        let store = self.polls.store();
        let started = self.polls.so_far().started;
        let awaits = self.awaits.take();
        let words = || awaits.as_ref().map(|awaits| awaits.words(started)).unwrap_or_default();
        let elapsed = self.polls.finish(guard, is_unwound, || CallText { awaits: words(), ..describe() });
        let Run { caller, last_poll, from } = self.run;
        if self.latest.suspended >= SHORTEST_WAIT && caller != Position::NONE.call {
            let to = Moment { now: self.resumed.saturating_add(elapsed), suspended: Ticks::ZERO };
            let inner = awaits.and_then(|awaits| awaits.into_longest()).map(Box::new);
            let wait = Wait { label, ending, from, to, nested_suspended: self.latest.suspended, inner };
            leave_note(Note { caller, store, last_poll, wait });
        }
    }
}

#[cold]
fn leave_note(note: Note) {
    let _ = NOTES.try_with(|notes| {
        let mut notes = notes.borrow_mut();
        if notes.len() == MOST_NOTES {
            notes.pop_front();
        }
        notes.push_back(note);
        HAS_NOTES.set(true);
    });
}

#[cold]
fn discard_notes() {
    let _ = NOTES.try_with(|notes| notes.borrow_mut().clear());
    HAS_NOTES.set(false);
}
