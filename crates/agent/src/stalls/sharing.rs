//! What the threads of a pool learn from each other: the sets that they take turns in, and the mutexes that they idle on.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::state::thread::Thread;

const SHARED: usize = 1;

/// By the object of a set: the thread that has idled in it, or [`SHARED`] once a second one has.
static WAITERS: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; 1024];
/// The addresses of mutexes that are held by idle threads, by a hash.
static TURNS: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];
/// The start and end of the addresses that hold CPython's GIL. They stay true from one recording to the next.
static NEVER_IDLE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

pub fn set_never_idle(span: Range<usize>) {
    NEVER_IDLE[0].store(span.start, Relaxed);
    NEVER_IDLE[1].store(span.end, Relaxed);
}

/// Whether the process has CPython in it.
#[inline(always)]
pub fn has_python() -> bool {
    NEVER_IDLE[1].load(Relaxed) != 0
}

/// Whether a condition variable is one that threads wait on in the midst of their work.
#[inline(always)]
pub fn is_never_idle(address: usize) -> bool {
    (NEVER_IDLE[0].load(Relaxed)..NEVER_IDLE[1].load(Relaxed)).contains(&address)
}

pub fn forget_all() {
    WAITERS.iter().chain(&TURNS).filter(|word| word.load(Relaxed) != 0).for_each(|word| word.store(0, Relaxed));
}

/// The calling thread is about to idle in a set.
#[inline(always)]
pub fn note_waiter(set: u32) {
    let Some(waiter) = WAITERS.get(set as usize) else { return };
    let this = core::ptr::from_ref(Thread::current()).addr();
    match waiter.load(Relaxed) {
        0 => waiter.store(this, Relaxed),
        known if known != this && known != SHARED => waiter.store(SHARED, Relaxed),
        _ => {}
    }
}

/// A set has been closed, and its number may come to stand for another.
pub fn forget_set(set: u32) {
    if let Some(waiter) = WAITERS.get(set as usize).filter(|waiter| waiter.load(Relaxed) != 0) {
        waiter.store(0, Relaxed);
    }
}

/// Whether several threads have idled in a set.
pub fn is_shared(set: u32) -> bool {
    set != 0 && WAITERS.get(set as usize).is_some_and(|waiter| waiter.load(Relaxed) == SHARED)
}

fn turn(address: usize) -> &'static AtomicUsize {
    &TURNS[address / 16 % TURNS.len()]
}

/// A thread has released this mutex as the first thing after an idle wait, as in `queue.lock().recv()`.
pub fn note_turn(address: usize) {
    if !is_turn(address) {
        turn(address).store(address, Relaxed);
    }
}

pub fn is_turn(address: usize) -> bool {
    turn(address).load(Relaxed) == address
}
