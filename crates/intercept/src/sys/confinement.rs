//! The seccomp filters that this process has been seen to install. No system call of ours is made unless all allow it.
//!
//! A filter is taken to hold for every thread, and for good, even if the kernel turns it down.

#![forbid(unsafe_code)]

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use super::seccomp::{self, Action, SystemCall};
use crate::sys;

/// The kernel's limit on the instructions of all of a thread's filters.
const CAPACITY: usize = 32768;
const STRIPES: usize = 64;
/// About a tenth of a second: a signal handler may have interrupted the very call that is waited for.
const MOST_PAUSES: usize = 1000;

/// Each filter's length, and then its instructions. A length is written last, so it is zero until the rest is there.
static FILTERS: [AtomicU64; CAPACITY] = [const { AtomicU64::new(0) }; CAPACITY];
static USED: AtomicUsize = AtomicUsize::new(0);
static FORBIDS_ALL: AtomicBool = AtomicBool::new(false);
/// How many calls have been permitted and have not yet returned. Threads are spread over cache lines by their stacks.
static UNDER_WAY: [Stripe; STRIPES] = [const { Stripe(AtomicU32::new(0)) }; STRIPES];

#[repr(align(64))]
struct Stripe(AtomicU32);

/// Leave to make one system call. No filter goes in until it is dropped.
pub(crate) struct Permit(&'static AtomicU32);

impl Permit {
    #[inline(never)]
    pub(crate) fn ask(number: i64, arguments: &[usize; 6]) -> Option<Self> {
        let stack_megabyte = (arguments.as_ptr() as usize >> 20) as u32;
        let stripe = stack_megabyte.wrapping_mul(0x9e37_79b9) >> (u32::BITS - STRIPES.ilog2());
        let permit = Self(&UNDER_WAY[stripe as usize].0);
        permit.0.fetch_add(1, SeqCst);
        allows(number, arguments.map(|argument| argument as u64)).then_some(permit)
    }
}

impl Drop for Permit {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
    }
}

/// Whether the process has been seen to restrict its system calls.
#[inline(always)]
pub fn is_confined() -> bool {
    USED.load(SeqCst) != 0 || FORBIDS_ALL.load(SeqCst)
}

/// Whether every known filter lets this call through.
#[inline(always)]
pub fn allows(number: i64, arguments: [u64; 6]) -> bool {
    !is_confined() || passes_filters(&SystemCall { number, address: passes_filters as *const () as u64, arguments })
}

#[inline(never)]
fn passes_filters(call: &SystemCall) -> bool {
    let Some(mut rest) = FILTERS.get(..USED.load(SeqCst)) else { return false };
    while let Some(len) = rest.split_off_first() {
        let filter = rest.split_off(..len.load(Acquire) as usize).unwrap_or_default();
        if seccomp::run(|index| Some(filter.get(index)?.load(Relaxed)), call) != Action::Allow {
            return false;
        }
    }
    !FORBIDS_ALL.load(SeqCst)
}

/// Takes note of a filter that is about to be installed, and waits for the calls that were permitted without it.
pub fn add_filter(instructions: impl ExactSizeIterator<Item = u64>) {
    let len = instructions.len();
    let start = USED.fetch_add(1 + len, SeqCst);
    if let Some((head, body)) = FILTERS.get(start..start + 1 + len).and_then(<[_]>::split_first) {
        body.iter().zip(instructions).for_each(|(place, instruction)| place.store(instruction, Relaxed));
        head.store(len as u64, Release);
    }
    wait_for_permits(start);
}

/// The same for a restriction that allows none of our calls, or that can't be read.
pub fn forbid_all() {
    if !FORBIDS_ALL.swap(true, SeqCst) {
        wait_for_permits(USED.load(SeqCst));
    }
}

/// `in_force` is how much of [`FILTERS`] the kernel has already. With none, a thread that was preempted gets its turn.
fn wait_for_permits(in_force: usize) {
    let mut pauses_left = MOST_PAUSES;
    for Stripe(count) in &UNDER_WAY {
        while count.load(SeqCst) != 0 && pauses_left > 0 {
            pauses_left -= 1;
            if in_force == 0 { sys::pause_unchecked() } else { sys::pause() }
        }
    }
}

/// Forgets the calls that other threads were making when this process was forked.
pub fn forget_permits() {
    for Stripe(count) in UNDER_WAY.iter().filter(|Stripe(count)| count.load(Relaxed) != 0) {
        count.store(0, Relaxed);
    }
}
