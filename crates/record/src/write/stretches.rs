//! Times a thread's stretches of work. Each is a detached call of its loop.

use core::time::Duration;

use super::allocator::Need;
use super::baselines::System;
use super::close::Outcome;
use super::explanation::{MOST_STACK_WORDS, NativeStack};
use super::recorder::Recorder;
use super::writer::Writer;
use crate::clock::{Microseconds, Ticks};
use crate::layout::call_flags::{FRAME, NO_ARGUMENTS};
use crate::layout::notes::words_of;
use crate::layout::{FunctionRecord, KEY_MULTIPLIER, LOOPS, Loop, Loops, Stretch, function_flags};
use crate::memory::{Offset, Word};

/// No shorter stretch is late, unless the user says so. A busy loop takes many requests in one stretch.
pub const SHORTEST_STALL: Duration = Duration::from_millis(1);

/// Only a stall needs a baseline, so they can be further apart than for calls. Each takes a system call.
const UPKEEP_INTERVAL: Microseconds = Microseconds(800);

impl<'a> Recorder<'a> {
    /// Has stretches timed from now on.
    pub fn start_loops(&self) -> Option<&'a Loops> {
        self.header().loops.set(self.allocate(size_of::<Loops>(), Need::Figures)?);
        self.loops()
    }

    /// The table of loops, if stretches are timed.
    #[inline(always)]
    pub fn loops(&self) -> Option<&'a Loops> {
        Some(self.header().loops.get()).filter(|&offset| offset != 0).map(|offset| self.region.at(offset))
    }
}

impl<'a> Writer<'a> {
    /// The thread's present stretch.
    #[inline(always)]
    pub fn stretch(&self) -> &'a Stretch {
        &self.history().stretch
    }

    /// The index of the loop in which threads of this one's name idle at `place`. A new loop gets its `stack`.
    pub fn find_loop<'s>(&self, place: u32, wait: &str, stack: impl FnOnce() -> Option<NativeStack<'s>>) -> Option<u8> {
        let loops = self.recorder.loops()?;
        let name = self.block().name.each_ref().map(Word::get);
        let letters = name.into_iter().flat_map(u64::to_le_bytes).filter(|&byte| byte != 0 && !byte.is_ascii_digit());
        let mix = |hash: u64, byte: u8| (hash.rotate_left(23) ^ u64::from(byte)).wrapping_mul(KEY_MULTIPLIER);
        let key = letters.fold(mix(place.into(), 0), mix) | 1;
        let mut indices = (0..LOOPS).map(|step| ((key >> 56) as usize + step) % LOOPS);
        let mut is_new = false;
        let found = indices.find(|&index| {
            let known = &loops.entries[index % LOOPS].key;
            is_new = known.get() == 0 && known.replace_if(0, key);
            known.get() == key
        });
        let Some(index) = found else {
            loops.is_full.set(1);
            return None;
        };
        let entry = &loops.entries[index % LOOPS];
        if is_new {
            self.fill_loop(entry, wait, stack());
        } else if entry.function.get() != 0 && entry.thread.each_ref().map(Word::get) != name {
            entry.has_numbered_threads.set(1);
        }
        u8::try_from(index).ok()
    }

    #[inline(never)]
    fn fill_loop(&self, entry: &Loop, wait: &str, stack: Option<NativeStack>) {
        entry.wait.set(words_of(wait.as_bytes()).next().unwrap_or(0));
        entry.thread.iter().zip(&self.block().name).for_each(|(field, word)| field.set(word.get()));
        if let Some(stack) = stack {
            let words = (4 + stack.words.len()).min(MOST_STACK_WORDS);
            let room = self.recorder.make_room(&entry.stack, words, Need::Path);
            entry.stack.used.set(self.write_stack(room, &stack) as u32);
        }
        let Some(function) = self.recorder.add_function(function_flags::LOOP) else { return };
        // A threshold that the user has given is the floor itself.
        if self.recorder.header().has_fixed_threshold.get() == 0 {
            let threshold = self.recorder.ticks(Microseconds(SHORTEST_STALL.as_micros() as u64));
            self.recorder.region.at::<FunctionRecord>(function).late_threshold.set(threshold);
        }
        entry.function.set(function);
    }

    /// Begins a stretch of the loop whose record is `function`, after any upkeep that is due. Gives its start.
    #[inline]
    pub fn begin_stretch(&mut self, function: Offset, mut now: u64, system: &impl System) -> Ticks {
        let stretch = self.stretch();
        // A baseline is taken for the call that is prepared.
        if Ticks(now) >= stretch.upkeep_due.get()
            && self.is_upkeep_due(now)
            && let Some(prepared) = self.calls.get(self.depth() + 1)
            && let Some(home) = self.stats_of(function)
        {
            prepared.node.set(home);
            now = self.upkeep(now, system);
            stretch.upkeep_due.set(Ticks(now).saturating_add(self.recorder.ticks(UPKEEP_INTERVAL)));
        }
        stretch.function.set(function);
        stretch.is_in_doubt.set(0);
        stretch.start.set(Ticks(now));
        Ticks(now)
    }

    /// Ends the present stretch, and counts it. With `is_recent` it has only just ended, so that the thread's usage
    /// still tells of it.
    #[inline]
    pub fn end_stretch(&mut self, end: Ticks, is_recent: bool, system: &impl System) {
        let stretch = self.stretch();
        let start = stretch.start.get();
        self.drop_stretch();
        // As a frame's, its description is a text.
        if start != Ticks::ZERO
            && let Some(call) = self.prepare_detached(stretch.function.get(), FRAME | NO_ARGUMENTS, start)
            && let Some(closed) = self.close_detached(call, end, Outcome::Returned)
            && closed.is_notable()
        {
            let permit = if is_recent { self.permit(&closed, system) } else { None };
            self.explain(permit, None, system, |writer, facts| writer.keep_notable(&closed, stretch.notes(), facts));
        }
    }

    /// Forgets the present stretch.
    #[inline(always)]
    pub fn drop_stretch(&self) {
        self.stretch().start.set(Ticks::ZERO);
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::writer;
    use super::*;
    use crate::layout::Settings;

    fn loop_of(writer: &Writer, name: &[u8], place: u32) -> Option<u8> {
        writer.block().name[0].set(words_of(name).next().unwrap());
        writer.find_loop(place, "epoll", || None)
    }

    #[test]
    fn threads_whose_names_differ_in_numbers_share_a_loop() {
        let (writer, _) = writer(Settings::default());
        let loops = writer.recorder().start_loops().unwrap();
        let first = loop_of(&writer, b"io-9", 7).unwrap();
        assert_eq!(loop_of(&writer, b"io-10", 7), Some(first));
        assert_eq!(loops.entries[usize::from(first)].has_numbered_threads.get(), 1);
        assert_ne!(loop_of(&writer, b"log", 7), Some(first));
        assert_ne!(loop_of(&writer, b"io-9", 8), Some(first));
    }

    #[test]
    fn a_loop_past_the_cap_is_refused_and_noted() {
        let (writer, _) = writer(Settings::default());
        let loops = writer.recorder().start_loops().unwrap();
        assert!((0..LOOPS as u32).all(|place| loop_of(&writer, b"io", place).is_some()));
        assert_eq!(loops.is_full.get(), 0);
        assert_eq!(loop_of(&writer, b"io", 1000), None);
        assert_eq!(loops.is_full.get(), 1);
    }
}
