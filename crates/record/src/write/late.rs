//! Tells the watcher of late calls, and of the wake-ups that they wait for.

use core::ops::Range;
use core::sync::atomic::{Ordering, fence};

use super::allocator::Need;
use super::baselines::System;
use super::close::{Closed, Measure, is_outermost};
use super::explanation::Facts;
use super::recorder::Recorder;
use super::writer::Writer;
use crate::clock::Ticks;
use crate::layout::call_flags::{BARE, DEAD, FRAME, SCOPED, STACK_BOUNDARY};
use crate::layout::{
    Call, FunctionRecord, LATE_ENTRIES, LateEntry, Owner, WAKES, Waking, Watch, function_flags, late_flags,
};
use crate::memory::Word;

/// A small recording has one entry for this many bytes.
const BYTES_PER_ENTRY: usize = 16 << 10;

impl<'a> Recorder<'a> {
    /// Has calls that are longer than `floor` logged from now on, unless their function has a higher threshold.
    pub fn start_watch(&self, floor: Ticks) -> Option<&'a Watch> {
        let bytes = size_of::<Watch>() + self.late_entry_count() * size_of::<LateEntry>();
        self.header().watch.set(self.allocate(bytes, Need::Figures)?);
        self.header().late_floor.set(floor.max(Ticks(1)));
        self.watch()
    }

    /// What is shared with the watcher, if there is one.
    #[inline(always)]
    pub fn watch(&self) -> Option<&'a Watch> {
        Some(self.header().watch.get()).filter(|&offset| offset != 0).map(|offset| self.region.at(offset))
    }

    /// The entries that follow the [`Watch`].
    pub fn late_entries(&self) -> &'a [LateEntry] {
        let start = self.header().watch.get().wrapping_add(size_of::<Watch>() as u32);
        self.region.array(start, self.late_entry_count())
    }

    fn late_entry_count(&self) -> usize {
        (self.settings.capacity as usize / BYTES_PER_ENTRY).min(LATE_ENTRIES).next_multiple_of(64)
    }

    /// Whether an open call is one that the user chose, and so one to be sampled when it is late.
    pub fn is_watched(&self, call: &Call, function: &FunctionRecord) -> bool {
        let flags = call.flags.get();
        let is_chosen = flags & FRAME != 0 || flags & SCOPED == 0;
        is_chosen && flags & (DEAD | BARE | STACK_BOUNDARY) == 0 && function.flags.get() & function_flags::IDLE == 0
    }

    /// Notes a wake-up on each awaited futex within `object`. `waker` is asked only if there is one.
    #[inline]
    pub fn note_wake(&self, object: Range<u64>, how: Waking, waker: impl Fn() -> (Owner, Ticks)) {
        let Some(watch) = self.watch() else { return };
        let awaited = watch.awaited.iter().take(self.header().awaited_futexes.get() as usize).map(Word::get);
        for futex in awaited.filter(|futex| object.contains(futex)) {
            let (owner, at) = waker();
            let number = watch.wakes_begun.add_shared(1);
            let wake = &watch.wakes[number as usize % WAKES];
            wake.number.set(0);
            fence(Ordering::Release);
            wake.futex.set(futex);
            wake.waker.set(owner.to_word());
            wake.at.set(at);
            wake.how.set(how as u64);
            wake.number.set(number.wrapping_add(1));
        }
    }
}

impl Watch {
    /// Takes the first free entry, so that few are ever touched and given rooms.
    fn take_entry(&self, entries: usize) -> Option<usize> {
        for (index, taken) in self.taken.iter().enumerate().take(entries / 64) {
            loop {
                let bits = taken.get();
                let Some(bit) = 1u64.checked_shl(bits.trailing_ones()) else { break };
                if taken.replace_if(bits, bits | bit) {
                    return Some(index * 64 + bits.trailing_ones() as usize);
                }
            }
        }
        None
    }
}

impl Writer<'_> {
    /// Whether the watcher wants to hear of a long call that has just closed.
    #[inline(always)]
    pub(super) fn is_for_watcher(&self, closed: &Closed) -> bool {
        let floor = self.recorder.header().late_floor.get();
        floor != Ticks::ZERO
            && closed.elapsed.max(wall_cost(closed)) > floor
            && (closed.is_worst || self.is_late(closed))
    }

    #[inline(never)]
    fn is_late(&self, closed: &Closed) -> bool {
        let node = self.node(closed.call.node.get());
        let function: &FunctionRecord = self.recorder.region.at(node.function());
        let threshold = function.late_threshold.get().max(self.recorder.header().late_floor.get());
        wall_cost(closed) > threshold
            && self.recorder.is_watched(closed.call, function)
            && is_outermost(node, closed.call.flags.get())
    }

    /// Hands a call for which [`Closed::is_for_watcher`] holds to the watcher. If there is no room, it is only counted.
    #[cold]
    pub fn log_late(&self, closed: &Closed, return_notes: &[Word], facts: Option<&Facts>) {
        let Some(watch) = self.recorder.watch() else { return };
        let entries = self.recorder.late_entries();
        let is_counted = self.is_late(closed);
        let taken = watch.take_entry(entries.len());
        let Some((index, entry)) = taken.and_then(|index| Some((index, entries.get(index)?))) else {
            if is_counted {
                self.recorder.region.at::<FunctionRecord>(self.function_of(closed.call)).count_unlogged(closed.cost);
            }
            return;
        };
        let is_in_one_piece = facts.is_none_or(|facts| facts.is_whole)
            && !matches!(closed.measure, Measure::Finished(earlier) if earlier.polls > 0);
        let counted = if is_counted { late_flags::COUNTED } else { 0 };
        entry.flags.set(counted | if is_in_one_piece { late_flags::IN_ONE_PIECE } else { 0 });
        if let Some(moments) = facts.and_then(|facts| facts.longest_poll) {
            entry.longest_poll.iter().zip(moments).for_each(|(field, moment)| field.set(moment));
            entry.flags.set(entry.flags.get() | late_flags::HAS_LONGEST_POLL);
        }
        let without_stack = facts.map(|facts| Facts { stack: None, ..*facts });
        // The entries are few and used again, so they need not compete with the stacks of worst calls.
        self.fill_worst(&entry.call, closed, return_notes, without_stack.as_ref(), Need::Path);
        if let Some(filled) = watch.filled.get(index / 64) {
            filled.add_shared(1 << (index % 64));
        }
    }

    /// Wakes a watcher that rests, since a call is about to begin. Says whether there was one.
    pub(super) fn rouse_watcher(&self, system: &impl System) -> bool {
        let Some(watch) = self.recorder.watch().filter(|watch| watch.is_resting.get() != 0) else { return false };
        let is_first = watch.must_not_rest.get() == 0 && watch.is_resting.replace_if(1, 0);
        if is_first && !system.wake(&watch.is_resting) {
            watch.must_not_rest.set(1);
        }
        is_first
    }
}

impl FunctionRecord {
    /// Counts a late call of this cost of which nothing more is kept.
    pub fn count_unlogged(&self, cost: u64) {
        self.unlogged_calls.add_shared(1);
        self.unlogged_total.add_shared(cost);
        loop {
            let max = self.unlogged_max.get();
            if cost <= max || self.unlogged_max.replace_if(max, cost) {
                return;
            }
        }
    }
}

/// A call's cost if that is wall time, or else zero.
#[inline(always)]
fn wall_cost(closed: &Closed) -> Ticks {
    match closed.measure {
        Measure::Wall | Measure::Finished(_) => Ticks(closed.cost),
        Measure::Sampled(_) | Measure::Paused => Ticks::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Settings;
    use crate::memory::Offset;
    use crate::write::testing::{OWNER, writer};

    const FLOOR: u64 = 100_000;

    /// A watched writer whose function already has a worst call that no test's call can displace.
    fn watched() -> (Writer<'static>, Offset) {
        let (mut writer, function) =
            writer(Settings { keep: 1, capacity: Settings::MIN_CAPACITY, ..Settings::default() });
        writer.recorder().start_watch(Ticks(FLOOR)).unwrap();
        let worst = call(&mut writer, function, 1000 * FLOOR);
        writer.keep(&worst, &[], None);
        (writer, function)
    }

    fn call(writer: &mut Writer<'static>, function: Offset, cost: u64) -> Closed<'static> {
        writer.open_at(function, 1);
        writer.return_at(1 + cost)
    }

    fn record(writer: &Writer<'static>, function: Offset) -> &'static FunctionRecord {
        writer.recorder().region.at(function)
    }

    #[test]
    fn a_call_is_late_once_it_is_over_the_floor() {
        let (mut writer, function) = watched();
        assert_eq!([FLOOR, FLOOR + 1].map(|cost| call(&mut writer, function, cost).is_for_watcher), [false, true]);
    }

    #[test]
    fn a_functions_own_threshold_comes_before_the_floor() {
        let (mut writer, function) = watched();
        record(&writer, function).late_threshold.set(Ticks(3 * FLOOR));
        assert!(!call(&mut writer, function, 2 * FLOOR).is_for_watcher);
    }

    #[test]
    fn an_inner_call_of_a_recursion_is_not_late() {
        let (mut writer, function) = watched();
        writer.open_at(function, 1);
        assert!(!call(&mut writer, function, 2 * FLOOR).is_for_watcher);
    }

    #[test]
    fn an_unwatched_recording_has_no_late_calls() {
        let (mut writer, function) = writer(Settings::default());
        assert!(!call(&mut writer, function, 2 * FLOOR).is_for_watcher);
    }

    #[test]
    fn late_calls_that_find_no_entry_are_still_counted() {
        let (mut writer, function) = watched();
        for _ in 0..writer.recorder().late_entries().len() + 3 {
            let closed = call(&mut writer, function, 2 * FLOOR);
            writer.log_late(&closed, &[], None);
        }
        let record = record(&writer, function);
        assert_eq!((record.unlogged_calls.get(), record.unlogged_total.get()), (3, 6 * FLOOR));
    }

    #[test]
    fn a_wake_up_is_noted_only_for_an_awaited_futex() {
        let recorder = *watched().0.recorder();
        let watch = recorder.watch().unwrap();
        watch.awaited[0].set(0x1028);
        recorder.header().awaited_futexes.set(1);
        for start in [0x1000, 0x2000] {
            recorder.note_wake(start..start + 48, Waking::Condvar, || (OWNER, Ticks(5)));
        }
        assert_eq!((watch.wakes_begun.get(), watch.wakes[0].futex.get()), (1, 0x1028));
    }
}
