//! What the threads of a pool learn from each other: the sets that they take turns in, and the mutexes that they idle on.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use slowcall_record::Ticks;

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

static HAS_PARKING_POOL: AtomicBool = AtomicBool::new(false);
static EARLY_RELEASE: (AtomicUsize, AtomicU64) = (AtomicUsize::new(0), AtomicU64::new(0));

pub fn forget_all() {
    WAITERS.iter().chain(&TURNS).filter(|word| word.load(Relaxed) != 0).for_each(|word| word.store(0, Relaxed));
}

/// The calling thread is about to idle in a set.
#[inline(always)]
pub fn note_waiter(set: u32, has_parked: bool) {
    let Some(waiter) = WAITERS.get(set as usize) else { return };
    if has_parked && !has_parking_pool() {
        HAS_PARKING_POOL.store(true, Relaxed);
    }
    let this = core::ptr::from_ref(Thread::current()).addr();
    match waiter.load(Relaxed) {
        0 => waiter.store(this, Relaxed),
        known if known != this && known != SHARED => waiter.store(SHARED, Relaxed),
        _ => {}
    }
}

/// Whether any thread has idled both in a queue and in a set.
pub fn has_parking_pool() -> bool {
    HAS_PARKING_POOL.load(Relaxed)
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

/// A thread that woke from an idle wait at this moment is releasing a mutex as the first thing that it does.
pub fn note_early_release(address: usize, woke: Ticks) {
    EARLY_RELEASE.0.store(address, Relaxed);
    EARLY_RELEASE.1.store(woke.0, Relaxed);
}

/// Whether a mutex that was already taken at `since` has just been released by a thread that was idle then.
pub fn was_held_idle(address: usize, since: Ticks) -> bool {
    EARLY_RELEASE.0.load(Relaxed) == address && Ticks(EARLY_RELEASE.1.load(Relaxed)) > since
}

pub fn note_turn(address: usize) {
    if !is_turn(address) {
        turn(address).store(address, Relaxed);
    }
}

pub fn is_turn(address: usize) -> bool {
    turn(address).load(Relaxed) == address
}
