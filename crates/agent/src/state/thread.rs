//! What each thread keeps for itself.

use core::cell::{Cell, UnsafeCell};
use core::mem::{MaybeUninit, offset_of};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, compiler_fence};

use slowcall_intercept::sys::{self, Mapping};
use slowcall_protocol::{COUNTERS, RECORDING_SLOTS};
use slowcall_record::{Owner, Writer};

use super::listener_stacks::Pool;
use super::recording::RecordingHandle;
use super::stalls::StallState;
use crate::arch::{self, ThreadOffsets};
use crate::os::own_stack::OwnStack;
use crate::os::{process, restrictions};

/// A [`Thread::fast_epoch`] that no epoch equals. Every thread starts with it.
pub const NOT_FAST: u64 = u64::MAX;

arch::define_thread_storage!(Thread, NOT_FAST);
const _: () = assert!(Thread::OFFSETS.fast_epoch == 0);

/// Lives in static TLS, and starts as zeros apart from its first field.
#[repr(C)]
pub struct Thread {
    /// While it equals the process's epoch, the fast path may use the first of `writers`.
    pub(super) fast_epoch: AtomicU64,
    /// An address on the stack of the code that is using the writers, or zero.
    pub(super) busy: AtomicUsize,
    /// The writers for the first recording slots. The others are made for each use, as static TLS is scarce.
    pub(super) writers: [UnsafeCell<MaybeUninit<Writer<'static>>>; 2],
    pub(super) stack: OwnStack,
    /// The return slot of a return that the fast path handed on, and the counter as the fast path read it.
    pub handed_on: Cell<[u64; 2]>,
    /// The epoch that `handles` are from.
    pub(super) epoch: Cell<u64>,
    /// A mask of the recordings in which it has a thread slot.
    pub(super) claimed: Cell<u8>,
    /// One of those recordings keeps time by the CPU's counter. The one for listeners keeps no time.
    pub(super) uses_counter: Cell<bool>,
    /// It may not read the CPU's counter, so its calls are only counted.
    pub(super) has_no_clock: Cell<bool>,
    /// It has passed its last probe, so it gives its thread slots back whenever it has no open call.
    pub is_ending: Cell<bool>,
    /// The agent is calling the program's code, and those calls are not the program's.
    is_calling_out: Cell<bool>,
    /// Where its stack of listened calls is, if it has one.
    pub(super) listener_pool: Cell<Pool>,
    /// For how many more calls to check whether the caller is a vfork child.
    pub(super) spawn_checks: Cell<u16>,
    /// Its thread slot in each recording, plus one. That is kept after a release, to ask for the same one again.
    pub(super) thread_slots: [Cell<u16>; RECORDING_SLOTS],
    pub(super) handles: [UnsafeCell<Option<RecordingHandle>>; RECORDING_SLOTS],
    pub counters: [Cell<u64>; COUNTERS],
    /// The locator of the last [`slowcall_protocol::ThreadWord`] that it read in this epoch, and that one's answer.
    pub located: Cell<[u64; 2]>,
    /// The return slot and return address of the last allocation, if that may jump on to `malloc`.
    pub relaying_allocation: Cell<[usize; 2]>,
    /// The address and size of the pages that a vfork child left behind when it executed a program.
    pub exec_pages: Cell<[usize; 2]>,
    /// Its id, once that has been asked for.
    tid: Cell<u32>,
    /// The [`process::generation`] in which it had that id, or zero.
    tid_generation: Cell<u32>,
    /// How many wake-ups it has made while a futex was awaited, modulo 256.
    pub wakes: Cell<u8>,
    /// See [`crate::idle::shortcut`].
    pub transfer_log: AtomicU32,
    pub stalls: UnsafeCell<StallState>,
}

impl Thread {
    pub const OFFSETS: ThreadOffsets = ThreadOffsets {
        fast_epoch: offset_of!(Self, fast_epoch),
        busy: offset_of!(Self, busy),
        first_writer: offset_of!(Self, writers),
        stack_start: offset_of!(Self, stack) + OwnStack::START_AT,
        stack_end: offset_of!(Self, stack) + OwnStack::END_AT,
        readable_from: offset_of!(Self, stack) + OwnStack::READABLE_FROM_AT,
        uses_counter: offset_of!(Self, uses_counter),
        handed_on: offset_of!(Self, handed_on),
        transfer_log: offset_of!(Self, transfer_log),
    };

    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: the address is this thread's copy, which starts as a valid value. It is not `Sync`, so the reference
        // stays on the thread.
        unsafe { &*arch::tls::address().cast() }
    }

    /// The stack that the thread was made with. It is empty until its writers have first been locked.
    #[inline(always)]
    pub fn stack(&self) -> &OwnStack {
        &self.stack
    }

    /// The thread is about to lose the CPU's counter, which no stub may read from now on.
    pub fn lose_clock(&self) {
        self.has_no_clock.set(true);
        self.uses_counter.set(false);
        self.fast_epoch.store(NOT_FAST, Relaxed);
    }

    /// Its ids, and whether it may read the clock. Only its first call in a process asks the kernel, so a vfork child
    /// must not make it.
    pub fn identify(&self) -> (Owner, bool) {
        let generation = process::generation();
        if self.tid_generation.get() != generation {
            self.tid.set(process::tid());
            if !restrictions::may_read_counter() {
                self.lose_clock();
            }
            // A signal handler that finds the generation must find the rest too.
            compiler_fence(SeqCst);
            self.tid_generation.set(generation);
        }
        (Owner { pid: process::pid(), tid: self.tid.get() }, !self.has_no_clock.get())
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

    /// From now on a call may come from a vfork child, until about `calls` have come from the thread itself.
    pub fn expect_vfork_child(&self, calls: u16) {
        self.spawn_checks.set(calls);
        self.fast_epoch.store(NOT_FAST, Relaxed);
    }

    /// Whether the caller is a vfork child, which runs in this thread's memory.
    #[inline(always)]
    pub fn is_vfork_child(&self) -> bool {
        self.spawn_checks.get() != 0 && self.check_for_vfork_child()
    }

    #[cold]
    fn check_for_vfork_child(&self) -> bool {
        process::epoch();
        // Where the kernel can't be asked, a child's calls pass for its parent's.
        let is_child = !process::avoids_syscalls() && ![0, process::pid()].contains(&sys::pid());
        if !is_child {
            self.spawn_checks.set(self.spawn_checks.get().saturating_sub(1));
            self.free_exec_pages();
        }
        is_child
    }

    /// Frees the environment that was made for the last `exec`.
    pub fn free_exec_pages(&self) {
        let [address, len] = self.exec_pages.take();
        if len != 0 {
            // SAFETY: they are pages that were leaked for an `exec`, which is over.
            drop(unsafe { Mapping::reclaim(address, len) });
        }
    }
}
