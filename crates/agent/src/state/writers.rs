//! A thread's writers, and the lock that keeps its own signal handlers out of them.
//!
//! `index` is always that of a recording slot.

use core::mem::ManuallyDrop;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use slowcall_intercept::{jumps, sys};
use slowcall_protocol::{RECORDING_SLOTS, recording_options};
use slowcall_record::layout::{Untimed, block_flags};
use slowcall_record::{Owner, Writer};

use super::listener_stacks::LISTENER_STACKS;
use super::recording::{Recording, RecordingHandle, USUAL_LISTENERS_SLOT};
use super::thread::{NOT_FAST, Thread};
use crate::os::{process, program, restrictions};

impl Thread {
    /// Takes the writers for code whose frame is at `address`, unless [`Thread::why_locked_out`].
    #[inline(always)]
    pub fn lock_writers(&'static self, address: usize) -> Option<WriterGuard> {
        let busy = self.busy.load(Relaxed);
        // A user that is deeper on the same stack was jumped out of, and will never finish.
        if busy != 0 && !(busy < address && self.stack().contains(&busy) && self.stack().contains(&address)) {
            return None;
        }
        self.busy.store(address, Relaxed);
        compiler_fence(SeqCst);
        let mut guard = WriterGuard(self);
        let epoch = process::epoch();
        if self.epoch.get() != epoch {
            guard.catch_up(epoch);
        }
        (!self.has_no_clock.get()).then_some(guard)
    }

    /// Gives what `work` does on recording slot zero, or `false` where the fast path may not use that either.
    #[inline(always)]
    pub fn with_first_writer(&'static self, address: usize, work: impl FnOnce(&mut WriteContext) -> bool) -> bool {
        if self.busy.load(Relaxed) != 0 {
            return false;
        }
        self.busy.store(address, Relaxed);
        compiler_fence(SeqCst);
        // With the epoch unchanged, the guard has nothing to reconsider.
        let mut guard = ManuallyDrop::new(WriterGuard(self));
        let is_done = self.fast_epoch.load(Relaxed) == process::epoch() && guard.with(0, work) == Some(true);
        compiler_fence(SeqCst);
        self.busy.store(0, Relaxed);
        is_done
    }

    /// Takes the writers, if the thread has a thread slot where the listeners usually are, and needs no special care.
    #[inline(always)]
    pub fn lock_settled_writers(&'static self, address: usize) -> Option<SettledWriters> {
        if self.claimed.get() & 1 << USUAL_LISTENERS_SLOT == 0 || self.busy.load(Relaxed) != 0 {
            return None;
        }
        self.busy.store(address, Relaxed);
        compiler_fence(SeqCst);
        let writers = SettledWriters(ManuallyDrop::new(WriterGuard(self)));
        let is_settled = self.epoch.get() == process::epoch()
            && self.spawn_checks.get() == 0
            && !(self.is_calling_out() | self.is_ending.get() | self.has_no_clock.get());
        is_settled.then_some(writers)
    }

    /// A writer for its thread slot in a recording. Inlined, this would enlarge the stack frame of every hook.
    #[inline(never)]
    fn make_writer(&self, index: usize, recording: &Recording) -> Option<Writer<'static>> {
        let thread_slot = usize::from(self.thread_slots[index % RECORDING_SLOTS].get()).wrapping_sub(1);
        if recording.has(recording_options::LISTENERS) {
            LISTENER_STACKS.get(self.listener_pool.get())?.writer_at(thread_slot)
        } else {
            recording.recorder.writer_at(thread_slot)
        }
    }

    /// Why [`Thread::lock_writers`] gave nothing.
    pub fn why_locked_out(&self) -> Untimed {
        if self.has_no_clock.get() { Untimed::NoClock } else { Untimed::Interrupted }
    }

    /// Frees the writers if a signal handler interrupted their user, and now jumps past that user to `landing`.
    pub fn unlock_if_jumped_over(&self, landing: usize) {
        let busy = self.busy.load(Relaxed);
        let stack = self.stack();
        let is_same_stack = stack.contains(&busy) == stack.contains(&landing);
        let is_left_behind = if is_same_stack { busy < landing } else { stack.contains(&landing) };
        if is_left_behind {
            self.busy.store(0, Relaxed);
        }
    }
}

/// What came of asking for a thread slot.
pub enum Claim {
    /// The thread has one.
    Claimed,
    /// The recording has none left.
    NoRoom(RecordingHandle),
    NoRecording,
}

/// The use of a thread's writers.
pub struct WriterGuard(&'static Thread);

/// A thread's part in one recording.
pub struct WriteContext<'a> {
    pub writer: &'a mut Writer<'static>,
    pub recording: &'a Recording,
    pub thread: &'static Thread,
}

impl WriterGuard {
    #[inline(always)]
    fn handle(&mut self, index: usize) -> &mut Option<RecordingHandle> {
        // SAFETY: only the holder reaches the handles, and the result borrows it.
        unsafe { &mut *self.0.handles[index % RECORDING_SLOTS].get() }
    }

    #[cold]
    fn catch_up(&mut self, epoch: u64) {
        let thread = self.0;
        thread.fast_epoch.store(NOT_FAST, Relaxed);
        if thread.stack.range().end == 0 {
            thread.stack.learn(jumps::thread_stack().unwrap_or_else(program::main_stack));
            thread.has_no_clock.set(thread.has_no_clock.get() || !restrictions::may_read_counter());
        }
        thread.stack.forget_readable_pages();
        thread.located.set([0; 2]);
        // After a fork the thread slots are still the parent's.
        let has_forked = process::forked_between(thread.epoch.replace(epoch), epoch);
        for (index, thread_slot) in thread.thread_slots.iter().enumerate() {
            if has_forked || self.handle(index).as_ref().is_some_and(|handle| !handle.runs_in(index)) {
                thread.claimed.set(thread.claimed.get() & !(1 << index));
                thread_slot.set(0);
                *self.handle(index) = None;
            }
        }
        let has_counter =
            |index| self.handle(index).as_ref().is_some_and(|handle| handle.has(recording_options::COUNTER));
        thread.uses_counter.set(!thread.has_no_clock.get() && (0..RECORDING_SLOTS).any(has_counter));
    }

    /// Takes a thread slot in a recording, unless the thread has one.
    #[inline(always)]
    pub fn claim_slot(&mut self, index: usize) -> Claim {
        if self.0.claimed.get() & 1 << index != 0 { Claim::Claimed } else { self.claim(index % RECORDING_SLOTS) }
    }

    #[cold]
    fn claim(&mut self, index: usize) -> Claim {
        let thread = self.0;
        let Some(handle) = RecordingHandle::of(index) else { return Claim::NoRecording };
        let owner = Owner { tid: process::tid(), pid: process::pid() };
        let preferred = usize::from(thread.thread_slots[index].get()).checked_sub(1);
        let writer = if handle.has(recording_options::LISTENERS) {
            let Some((pool, writer)) = LISTENER_STACKS.claim(owner) else { return Claim::NoRoom(handle) };
            thread.listener_pool.set(pool);
            writer
        } else {
            let Some(writer) = handle.recorder.claim(owner, preferred) else { return Claim::NoRoom(handle) };
            writer
        };
        if handle.has(recording_options::FOREIGN_IDS) || process::is_in_new_namespace() {
            writer.block().flags.set(block_flags::FOREIGN_IDS);
        }
        note_name(&writer);
        thread.uses_counter.set(thread.uses_counter.get() | handle.has(recording_options::COUNTER));
        thread.thread_slots[index].set(writer.thread_slot() as u16 + 1);
        if let Some(place) = thread.writers.get(index) {
            // SAFETY: only the holder reaches the writer.
            unsafe { (*place.get()).write(writer) };
        }
        *self.handle(index) = Some(handle);
        thread.claimed.set(thread.claimed.get() | 1 << index);
        Claim::Claimed
    }

    /// Runs `work` on a recording, if the thread has a thread slot there.
    #[inline(always)]
    pub fn with<T>(&mut self, index: usize, work: impl FnOnce(&mut WriteContext) -> T) -> Option<T> {
        let thread = self.0;
        let recording = &**self.handle(index).as_ref().filter(|_| thread.claimed.get() & 1 << index != 0)?;
        let mut other;
        let writer = if let Some(place) = thread.writers.get(index) {
            // SAFETY: `claim` wrote it before it marked the recording slot, and only the holder reaches it.
            unsafe { (*place.get()).assume_init_mut() }
        } else {
            other = thread.make_writer(index, recording)?;
            &mut other
        };
        Some(work(&mut WriteContext { writer, recording, thread }))
    }

    /// Runs `work` on every recording in which the thread has a thread slot.
    #[inline(always)]
    pub fn each(&mut self, mut work: impl FnMut(&mut WriteContext)) {
        let mut remaining = self.0.claimed.get();
        while remaining != 0 {
            self.with(remaining.trailing_zeros() as usize, &mut work);
            remaining &= remaining - 1;
        }
    }

    /// Gives back the thread slots of an ending thread that have no open call.
    #[cold]
    pub fn release_idle_thread_slots(&mut self) {
        let thread = self.0;
        thread.fast_epoch.store(NOT_FAST, Relaxed);
        for index in 0..RECORDING_SLOTS {
            // The thread slot of a child that has begun to exit may be another's already.
            let still_own = |context: &mut WriteContext| {
                let current = context.writer.recorder().writer_at(context.writer.thread_slot());
                current.filter(|writer| writer.owner() == context.writer.owner())
            };
            let idle = self.with(index, still_own).flatten();
            if let Some(writer) = idle.filter(|writer| writer.depth() == 0) {
                thread.claimed.set(thread.claimed.get() & !(1 << index));
                writer.release(Untimed::ProcessEnded);
                *self.handle(index) = None;
            }
        }
    }

    #[cold]
    fn reconsider_fast_path(&mut self) {
        let thread = self.0;
        if thread.is_ending.get() {
            self.release_idle_thread_slots();
        } else if thread.spawn_checks.get() == 0
            && !thread.is_calling_out()
            && self.with(0, |context| context.recording.has(recording_options::COUNTER)) == Some(true)
        {
            thread.fast_epoch.store(thread.epoch.get(), Relaxed);
        }
    }
}

impl Drop for WriterGuard {
    #[inline(always)]
    fn drop(&mut self) {
        if (self.0.fast_epoch.load(Relaxed) == NOT_FAST && self.0.uses_counter.get()) || self.0.is_ending.get() {
            self.reconsider_fast_path();
        }
        compiler_fence(SeqCst);
        self.0.busy.store(0, Relaxed);
    }
}

/// The use of the writers of a thread that leaves a [`WriterGuard`] nothing urgent to reconsider.
pub struct SettledWriters(ManuallyDrop<WriterGuard>);

impl SettledWriters {
    /// The thread's part in the listeners' recording, if that is in its usual slot.
    #[inline(always)]
    pub fn listeners(&mut self) -> Option<WriteContext<'_>> {
        let thread = self.0.0;
        let recording = &**self.0.handle(USUAL_LISTENERS_SLOT).as_ref()?;
        // SAFETY: `claim` wrote the writer before the handle, and only the holder reaches it.
        let writer = unsafe { (*thread.writers[USUAL_LISTENERS_SLOT].get()).assume_init_mut() };
        recording.has(recording_options::LISTENERS).then_some(WriteContext { writer, recording, thread })
    }

    /// Whether a recording in any other slot may have a use for the return at `slot`.
    #[inline(always)]
    pub fn may_await_elsewhere(&mut self, slot: usize) -> bool {
        let awaits = |context: &mut WriteContext| {
            let writer = &*context.writer;
            writer.span_history().awaited.get() != 0
                || (1..=writer.depth()).any(|depth| writer.call(depth).return_slot.get() == slot as u64)
        };
        match self.0.0.claimed.get() & !(1 << USUAL_LISTENERS_SLOT) {
            0 => false,
            1 => self.0.with(0, awaits) == Some(true),
            _ => true,
        }
    }
}

impl Drop for SettledWriters {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.0.0.busy.store(0, Relaxed);
    }
}

/// Copies the thread's name into its block.
pub fn note_name(writer: &Writer) {
    let mut name = [0u64; 2];
    if !process::avoids_syscalls() {
        // SAFETY: the kernel writes at most 16 bytes.
        let _ = unsafe { sys::call(libc::SYS_prctl, [libc::PR_GET_NAME as usize, &raw mut name as usize]) };
    }
    writer.block().name.iter().zip(name).for_each(|(field, word)| field.set(word));
}
