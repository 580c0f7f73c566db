//! A count for each thread, which takes no allocation to keep and no callback for the agent to read.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, ptr};

use slowcall_control::SamplerChoice;
use slowcall_protocol::{Callback, Invocation, ThreadWord};

use super::BuiltIn;
use crate::hooks::Error;

/// How many tallies can exist at once. Each has a place, which is its index in every thread's arrays and masks.
const PLACES: usize = u64::BITS as usize;

thread_local! {
    /// What all the tallies that have had a place have counted on this thread. The agent reads these, so they never fall.
    static SUMS: [Cell<u64>; PLACES] = const { [const { Cell::new(0) }; PLACES] };
    static STARTS: [Cell<Start>; PLACES] = const { [const { Cell::new(Start { tally: 0, sum: 0 }) }; PLACES] };
}

static PLACES_TAKEN: AtomicU64 = AtomicU64::new(0);

/// Where the tally that used a place last began to count on one thread.
#[derive(Clone, Copy)]
struct Start {
    /// That tally's id.
    tally: u64,
    sum: u64,
}

#[derive(Debug)]
pub(super) struct Tally {
    place: usize,
    id: u64,
    total: AtomicU64,
}

impl Tally {
    pub fn new() -> Result<Arc<Self>, Error> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let set_lowest_clear_bit = |taken: u64| Some(taken | taken.checked_add(1)?);
        let Ok(taken) = PLACES_TAKEN.fetch_update(Ordering::AcqRel, Ordering::Acquire, set_lowest_clear_bit) else {
            return Err(io::Error::other("there are 64 counting samplers already; drop one").into());
        };
        let place = taken.trailing_ones() as usize;
        Ok(Arc::new(Self { place, id: LAST_ID.fetch_add(1, Ordering::Relaxed) + 1, total: AtomicU64::new(0) }))
    }

    /// A number below 64 that no other tally has at present.
    pub fn place(&self) -> usize {
        self.place
    }

    /// The count of all threads.
    pub fn total(&self) -> u64 {
        self.total.load(Ordering::Relaxed)
    }

    /// The calling thread's count.
    pub fn get(&self) -> u64 {
        let start = STARTS.with(|starts| starts[self.place].get());
        if start.tally == self.id { self.sum().wrapping_sub(start.sum) } else { 0 }
    }

    pub fn add(&self, amount: u64) {
        let sum = self.sum();
        STARTS.with(|starts| {
            if starts[self.place].get().tally != self.id {
                starts[self.place].set(Start { tally: self.id, sum });
            }
        });
        SUMS.with(|sums| sums[self.place].set(sum.wrapping_add(amount)));
        self.total.fetch_add(amount, Ordering::Relaxed);
    }

    fn sum(&self) -> u64 {
        SUMS.with(|sums| sums[self.place].get())
    }

    /// A sampler that rises as [`Self::get`] does, for as long as the tally exists.
    pub fn for_agent(&self, name: &'static str, unit: &'static str) -> BuiltIn {
        let word = ThreadWord { locator: &raw const LOCATOR.0 as u64, index: self.place as u8 };
        BuiltIn(SamplerChoice::ThreadWord { word, name, unit })
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        PLACES_TAKEN.fetch_and(!(1 << self.place), Ordering::AcqRel);
    }
}

struct Locator(Callback);

// SAFETY: its context is null, and nothing changes it.
unsafe impl Sync for Locator {}

static LOCATOR: Locator = Locator(Callback { call: locate_sums, context: ptr::null() });

/// A variable that is constant at first and has no destructor stays in place until its thread is gone.
extern "C" fn locate_sums(_: *const c_void, invocation: &mut Invocation) -> bool {
    invocation.answer = SUMS.with(|sums| sums.as_ptr().expose_provenance() as u64);
    true
}
