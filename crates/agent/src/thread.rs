//! What each thread keeps for itself, and the rule that keeps its signal handlers out of its writers.

use core::cell::{Cell, UnsafeCell};
use core::mem::{MaybeUninit, offset_of};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize, compiler_fence};

use slowcall_intercept::{jumps, sys};
use slowcall_protocol::{COUNTERS, RECORDING_SLOTS, recording_options};
use slowcall_record::layout::{Untimed, block_flags};
use slowcall_record::{Owner, Writer};

use crate::own_stack::OwnStack;
use crate::recording::{Recording, Share};
use crate::{process, restrictions, start, x86_64};

/// A [`Thread::fast_epoch`] that no epoch equals. Every thread starts with it.
pub const NOT_FAST: u64 = u64::MAX;

/// Lives in static TLS, and starts as zeros apart from its first field.
#[repr(C)]
pub struct Thread {
    /// While it equals the process's epoch, the fast path may use the first of `writers`.
    fast_epoch: AtomicU64,
    /// An address on the stack of the code that is using the writers, or zero.
    busy: AtomicUsize,
    /// The writers of the first recording slots, while `claimed` has them. The others are made for each use, as static TLS is scarce.
    writers: [UnsafeCell<MaybeUninit<Writer<'static>>>; 2],
    stack: OwnStack,
    /// The slot of a return that the fast path handed on, and the counter as it read it.
    pub handed_on: Cell<[u64; 2]>,
    /// The epoch that `shares` are from.
    epoch: Cell<u64>,
    /// A mask of the recording slots in which it has a thread slot.
    claimed: Cell<u8>,
    /// It has a thread slot in a recording slot that keeps time by the CPU's counter. Listeners keep none.
    uses_counter: Cell<bool>,
    /// It may not read the CPU's counter, so its calls are only counted.
    has_no_clock: Cell<bool>,
    /// It has passed its last probe, so it gives its thread slots back whenever it has no open call.
    pub is_ending: Cell<bool>,
    /// The agent is calling the program's code, and those calls are not the program's.
    is_calling_out: Cell<bool>,
    /// For how many more calls to check whether the caller is a child that borrows this memory.
    spawn_checks: Cell<u16>,
    /// Each recording slot's thread slot, plus one. It is kept after a release, so that the same thread slot can be asked for again.
    thread_slots: [Cell<u16>; RECORDING_SLOTS],
    shares: [UnsafeCell<Option<Share>>; RECORDING_SLOTS],
    pub counters: [Cell<u64>; COUNTERS],
    /// The slot and return address of the last `realloc`.
    pub last_realloc: Cell<[usize; 2]>,
    /// The address and size of the pages that a borrowing child left behind when it executed a program.
    pub exec_pages: Cell<[usize; 2]>,
}

/// Where the fields are, for the fast path.
impl Thread {
    pub const FAST_EPOCH_AT: usize = offset_of!(Self, fast_epoch);
    pub const BUSY_AT: usize = offset_of!(Self, busy);
    pub const WRITER_AT: usize = offset_of!(Self, writers);
    pub const STACK_START_AT: usize = offset_of!(Self, stack) + OwnStack::START_AT;
    pub const STACK_END_AT: usize = offset_of!(Self, stack) + OwnStack::END_AT;
    pub const READABLE_FROM_AT: usize = offset_of!(Self, stack) + OwnStack::READABLE_FROM_AT;
    pub const USES_COUNTER_AT: usize = offset_of!(Self, uses_counter);
    pub const HANDED_ON_AT: usize = offset_of!(Self, handed_on);
}

impl Thread {
    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: the address is this thread's copy, which starts as a valid value. It is not `Sync`, so the reference
        // stays on the thread.
        unsafe { &*x86_64::tls::address().cast() }
    }

    /// The stack that the thread was made with. It is empty until the thread has first been held.
    #[inline(always)]
    pub fn stack(&self) -> &OwnStack {
        &self.stack
    }

    /// Takes the writers for code whose frame is at `address`, unless [`Thread::why_not_held`].
    #[inline(always)]
    pub fn hold(&'static self, address: usize) -> Option<WriterGuard> {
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

    /// Why [`Thread::hold`] gave nothing.
    pub fn why_not_held(&self) -> Untimed {
        if self.has_no_clock.get() { Untimed::NoClock } else { Untimed::Interrupted }
    }

    /// The thread is about to lose the CPU's counter, which no stub may read from now on.
    pub fn lose_clock(&self) {
        self.has_no_clock.set(true);
        self.uses_counter.set(false);
        self.fast_epoch.store(NOT_FAST, Relaxed);
    }

    /// Runs code of the program's, none of whose calls is recorded.
    pub fn call_out<T>(&self, code: impl FnOnce() -> T) -> T {
        let before = self.is_calling_out.replace(true);
        let fast_epoch = self.fast_epoch.load(Relaxed);
        self.fast_epoch.store(NOT_FAST, Relaxed);
        compiler_fence(SeqCst);
        let result = code();
        compiler_fence(SeqCst);
        self.fast_epoch.store(fast_epoch, Relaxed);
        self.is_calling_out.set(before);
        result
    }

    #[inline(always)]
    pub fn is_calling_out(&self) -> bool {
        self.is_calling_out.get()
    }

    /// From now on a call may come from a child that shares this memory, until about `calls` have come from the parent.
    pub fn expect_borrower(&self, calls: u16) {
        self.spawn_checks.set(calls);
        self.fast_epoch.store(NOT_FAST, Relaxed);
    }

    /// Whether the caller is such a child.
    #[inline(always)]
    pub fn is_borrowed(&self) -> bool {
        self.spawn_checks.get() != 0 && self.check_borrower()
    }

    #[cold]
    fn check_borrower(&self) -> bool {
        process::epoch();
        // Where the kernel can't be asked, a child's calls pass for its parent's.
        let is_child = !process::avoids_syscalls() && ![0, process::pid()].contains(&sys::pid());
        if !is_child {
            self.spawn_checks.set(self.spawn_checks.get().saturating_sub(1));
            crate::exec::free_pages(self);
        }
        is_child
    }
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
    fn share(&mut self, recording_slot: usize) -> &mut Option<Share> {
        // SAFETY: only the holder reaches the shares, and the result borrows it.
        unsafe { &mut *self.0.shares[recording_slot % RECORDING_SLOTS].get() }
    }

    #[cold]
    fn catch_up(&mut self, epoch: u64) {
        let thread = self.0;
        thread.fast_epoch.store(NOT_FAST, Relaxed);
        if thread.stack.range().end == 0 {
            thread.stack.learn(jumps::thread_stack().unwrap_or_else(start::main_stack));
            thread.has_no_clock.set(thread.has_no_clock.get() || !restrictions::may_read_counter());
        }
        thread.stack.forget_readable_pages();
        // After a fork the thread slots are still the parent's.
        let has_forked = process::forked_between(thread.epoch.replace(epoch), epoch);
        for (recording_slot, thread_slot) in thread.thread_slots.iter().enumerate() {
            if has_forked || self.share(recording_slot).as_ref().is_some_and(|share| !share.runs_in(recording_slot)) {
                thread.claimed.set(thread.claimed.get() & !(1 << recording_slot));
                thread_slot.set(0);
                *self.share(recording_slot) = None;
            }
        }
        let has_counter = |recording_slot| {
            self.share(recording_slot).as_ref().is_some_and(|share| share.has(recording_options::COUNTER))
        };
        thread.uses_counter.set(!thread.has_no_clock.get() && (0..RECORDING_SLOTS).any(has_counter));
    }

    /// Takes a thread slot in `recording_slot` unless the thread has one. On failure, gives the recording if there is one.
    #[inline(always)]
    pub fn claim_slot(&mut self, recording_slot: usize) -> Result<(), Option<Share>> {
        if self.0.claimed.get() & 1 << recording_slot != 0 {
            Ok(())
        } else {
            self.claim(recording_slot % RECORDING_SLOTS)
        }
    }

    #[cold]
    fn claim(&mut self, recording_slot: usize) -> Result<(), Option<Share>> {
        let (thread, share) = (self.0, Share::of(recording_slot).ok_or(None)?);
        let tid = process::tid();
        let preferred = usize::from(thread.thread_slots[recording_slot].get()).checked_sub(1);
        let Some(writer) = share.recorder.claim(Owner { tid, pid: process::pid() }, preferred) else {
            return Err(Some(share));
        };
        if share.has(recording_options::FOREIGN_IDS) || process::is_in_new_namespace() {
            writer.block().flags.set(block_flags::FOREIGN_IDS);
        }
        note_name(&writer);
        thread.uses_counter.set(thread.uses_counter.get() | share.has(recording_options::COUNTER));
        thread.thread_slots[recording_slot].set(writer.thread_slot() as u16 + 1);
        if let Some(place) = thread.writers.get(recording_slot) {
            // SAFETY: only the holder reaches the writer.
            unsafe { (*place.get()).write(writer) };
        }
        *self.share(recording_slot) = Some(share);
        thread.claimed.set(thread.claimed.get() | 1 << recording_slot);
        Ok(())
    }

    /// Runs `work` on `recording_slot`, if the thread has a thread slot there.
    #[inline(always)]
    pub fn with<T>(&mut self, recording_slot: usize, work: impl FnOnce(&mut WriteContext) -> T) -> Option<T> {
        let thread = self.0;
        let recording =
            &**self.share(recording_slot).as_ref().filter(|_| thread.claimed.get() & 1 << recording_slot != 0)?;
        let mut other;
        let writer = if let Some(place) = thread.writers.get(recording_slot) {
            // SAFETY: `claim` wrote it before it marked the recording slot, and only the holder reaches it.
            unsafe { (*place.get()).assume_init_mut() }
        } else {
            other = recording
                .recorder
                .writer_at(usize::from(thread.thread_slots[recording_slot % RECORDING_SLOTS].get()).wrapping_sub(1))?;
            &mut other
        };
        Some(work(&mut WriteContext { writer, recording, thread }))
    }

    /// Runs `work` on every recording slot in which the thread has a thread slot.
    #[inline(always)]
    pub fn each(&mut self, mut work: impl FnMut(&mut WriteContext)) {
        let mut recording_slots = self.0.claimed.get();
        while recording_slots != 0 {
            self.with(recording_slots.trailing_zeros() as usize, &mut work);
            recording_slots &= recording_slots - 1;
        }
    }

    /// Gives back the thread slots of an ending thread that have no open call.
    #[cold]
    pub fn release_idle_thread_slots(&mut self) {
        let thread = self.0;
        thread.fast_epoch.store(NOT_FAST, Relaxed);
        for recording_slot in 0..RECORDING_SLOTS {
            // The thread slot of a child that has begun to exit may be another's already.
            let still_own = |recording_slot: &mut WriteContext| {
                let current = recording_slot.writer.recorder().writer_at(recording_slot.writer.thread_slot());
                current.filter(|writer| writer.owner() == recording_slot.writer.owner())
            };
            let idle = self.with(recording_slot, still_own).flatten();
            if let Some(writer) = idle.filter(|writer| writer.depth() == 0) {
                thread.claimed.set(thread.claimed.get() & !(1 << recording_slot));
                writer.release(Untimed::ProcessEnded);
                *self.share(recording_slot) = None;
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
            && self.with(0, |recording_slot| recording_slot.recording.has(recording_options::COUNTER)) == Some(true)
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

impl Thread {
    /// Frees the writers if a signal handler interrupted their user, and now jumps past that user to `landing`.
    pub fn leave_user_behind(&self, landing: usize) {
        let busy = self.busy.load(Relaxed);
        let stack = self.stack();
        let is_same_stack = stack.contains(&busy) == stack.contains(&landing);
        let is_left_behind = if is_same_stack { busy < landing } else { stack.contains(&landing) };
        if is_left_behind {
            self.busy.store(0, Relaxed);
        }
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
