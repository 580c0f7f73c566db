//! The calls of generators and coroutines, which have no record between their steps.

use core::cell::Cell;

use slowcall_record::{KEY_MULTIPLIER, Polled, Ticks, Word};

use super::frames::{Code, Frame};

const CALLS: usize = 1 << 14;
/// How many words of notes a call keeps.
pub const NOTE_WORDS: usize = 128;

/// Where a call is suspended: its own instruction, then that of each coroutine that it awaits, and then zeros.
pub type Chain = [u64; 12];

/// The waits of a call at one place.
#[derive(Clone, Copy, Default)]
pub struct Waits {
    pub chain: Chain,
    /// When the first began.
    pub start: Ticks,
    pub total: Ticks,
    pub count: u32,
    pub was_cancelled: bool,
}

/// What a call is doing.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
pub enum State {
    Suspended = 0,
    Running,
    /// An exception was thrown past it, and its step is being run by this frame, which it awaits.
    Delegating(Frame),
}

/// A call that has begun and not ended. All zeros is a free one.
pub struct SteppedCall {
    frame: Cell<usize>,
    /// The number of the next in its bucket, or of the next free one.
    next: Cell<u32>,
    /// Its function's record.
    pub function: Cell<u32>,
    /// It is the call that it seems to be only while this is the session's era.
    pub era: Cell<u64>,
    pub state: Cell<State>,
    /// Its code, and the offset in that at which it started.
    pub entry: Cell<(Option<Code>, i32)>,
    /// While a throw is being followed, the frame of the next call on its way.
    pub inner: Cell<Frame>,
    pub polled: Cell<Polled>,
    /// The start and the end of its longest step so far.
    pub longest_step: Cell<[Ticks; 2]>,
    pub suspended_at: Cell<Ticks>,
    pub chain: Cell<Chain>,
    /// The places at which it has waited longest.
    pub waits: [Cell<Waits>; 4],
    pub notes_used: Cell<u32>,
    /// How many words at the end of its notes are its key.
    pub key_words: Cell<u32>,
    pub notes: [Word; NOTE_WORDS],
}

impl SteppedCall {
    /// Counts the step that has just ended in a suspension.
    pub fn add_step(&self, start: Ticks, end: Ticks) {
        let Polled { started, busy, polls } = self.polled.get();
        self.polled.set(Polled { started, busy: busy.saturating_add(end.saturating_sub(start)), polls: polls + 1 });
        self.compare_step(start, end);
        self.suspended_at.set(end);
        self.state.set(State::Suspended);
    }

    /// Keeps a step if it is the longest.
    pub fn compare_step(&self, start: Ticks, end: Ticks) {
        let [known_start, known_end] = self.longest_step.get();
        if end.saturating_sub(start) > known_end.saturating_sub(known_start) {
            self.longest_step.set([start, end]);
        }
    }

    /// Counts the wait that ends now. A new place displaces the one with the least time, if it has more.
    pub fn add_wait(&self, now: Ticks, was_cancelled: bool) {
        let start = self.suspended_at.get();
        let wait = Waits { chain: self.chain.get(), start, total: now.saturating_sub(start), count: 1, was_cancelled };
        let is_same = |known: Waits| {
            known.count > 0
                && known.was_cancelled == was_cancelled
                && known.chain.iter().zip(&wait.chain).all(|(one, other)| one == other)
        };
        if let Some(place) = self.waits.iter().find(|place| is_same(place.get())) {
            let known = place.get();
            place.set(Waits { total: known.total.saturating_add(wait.total), count: known.count + 1, ..known });
        } else if let Some(least) = self.waits.iter().min_by_key(|place| place.get().total)
            && least.get().total <= wait.total
        {
            least.set(wait);
        }
    }
}

/// Finds such calls by their frames. They are numbered from one, and all zeros is an empty table.
pub struct SteppedCalls {
    used: Cell<u32>,
    first_free: Cell<u32>,
    buckets: [Cell<u32>; CALLS],
    calls: [SteppedCall; CALLS],
}

impl SteppedCalls {
    fn call(&self, number: u32) -> &SteppedCall {
        &self.calls[number as usize % CALLS]
    }

    fn bucket(&self, frame: Frame) -> &Cell<u32> {
        &self.buckets[((frame.0 as u64).wrapping_mul(KEY_MULTIPLIER) >> 32) as usize % CALLS]
    }

    /// The link that holds the number of a frame's call, or else the zero that ends its bucket.
    fn link_to(&self, frame: Frame) -> &Cell<u32> {
        let mut link = self.bucket(frame);
        while link.get() != 0 && self.call(link.get()).frame.get() != frame.0 {
            link = &self.call(link.get()).next;
        }
        link
    }

    pub fn find(&self, frame: Frame) -> Option<&SteppedCall> {
        Some(self.link_to(frame).get()).filter(|&number| number != 0).map(|number| self.call(number))
    }

    /// Adds a call for a frame that has none, unless the table is full.
    pub fn add(&self, frame: Frame) -> Option<&SteppedCall> {
        let mut number = self.first_free.get();
        if number != 0 {
            self.first_free.set(self.call(number).next.get());
        } else {
            number = Some(self.used.get() + 1).filter(|&next| (next as usize) < CALLS)?;
            self.used.set(number);
        }
        let call = self.call(number);
        call.frame.set(frame.0);
        call.next.set(self.bucket(frame).replace(number));
        call.longest_step.take();
        call.waits.iter().filter(|waits| waits.get().count > 0).for_each(|waits| waits.set(Waits::default()));
        Some(call)
    }

    /// Frees a frame's call, which stays as it is until the next is added.
    pub fn remove(&self, frame: Frame) -> Option<&SteppedCall> {
        let link = self.link_to(frame);
        let number = Some(link.get()).filter(|&number| number != 0)?;
        let call = self.call(number);
        link.set(call.next.replace(self.first_free.replace(number)));
        Some(call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Box<SteppedCalls> {
        // SAFETY: all zeros is an empty table.
        unsafe { Box::new_zeroed().assume_init() }
    }

    #[test]
    fn each_call_of_a_full_table_is_found_until_it_is_removed() {
        let table = table();
        let frames = || (1..CALLS).map(|index| Frame(index * 208));
        frames().for_each(|frame| table.add(frame).unwrap().function.set(frame.0 as u32));
        assert!(table.add(Frame(8)).is_none());
        frames().step_by(2).for_each(|frame| _ = table.remove(frame));
        for (index, frame) in frames().enumerate() {
            assert_eq!(table.find(frame).map(|call| call.function.get()), (index % 2 == 1).then_some(frame.0 as u32));
        }
    }

    #[test]
    fn a_long_wait_outlasts_many_short_ones_elsewhere() {
        let table = table();
        let call = table.add(Frame(8)).unwrap();
        for (place, length) in [(1, 500)].into_iter().chain((2..50).map(|place| (place, 10))) {
            call.chain.set([place; _]);
            call.add_wait(Ticks(length), false);
        }
        assert_eq!(call.waits.iter().map(|waits| waits.get().total).max(), Some(Ticks(500)));
    }
}
