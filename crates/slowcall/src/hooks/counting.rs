//! The samplers that count what a thread calls.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Entry, Error, Interceptor, Listener, Return, Sampler, Target};

const PLACES: usize = u64::BITS as usize;

thread_local! {
    /// For each place, the id of the tally that used it last, and this thread's count there.
    static COUNTS: [Cell<[u64; 2]>; PLACES] = const { [const { Cell::new([0; 2]) }; PLACES] };
    /// For each place, whether this thread is in an allocator, which may call another.
    static ALLOCATING: Cell<u64> = const { Cell::new(0) };
}

static PLACES_TAKEN: AtomicU64 = AtomicU64::new(0);

/// A count for each thread, which takes no allocation to keep.
#[derive(Debug)]
struct Tally {
    place: usize,
    id: u64,
    total: AtomicU64,
}

impl Tally {
    fn new() -> Result<Arc<Self>, Error> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let taken =
            PLACES_TAKEN.fetch_update(Ordering::AcqRel, Ordering::Acquire, |taken| Some(taken | taken.checked_add(1)?));
        let place = taken
            .map_err(|_| io::Error::other("there are 64 counting samplers already; drop one"))?
            .trailing_ones() as usize;
        Ok(Arc::new(Self { place, id: LAST_ID.fetch_add(1, Ordering::Relaxed) + 1, total: AtomicU64::new(0) }))
    }

    fn get(&self) -> u64 {
        let [id, count] = COUNTS.with(|counts| counts[self.place].get());
        if id == self.id { count } else { 0 }
    }

    fn add(&self, amount: u64) {
        COUNTS.with(|counts| counts[self.place].set([self.id, self.get().wrapping_add(amount)]));
        self.total.fetch_add(amount, Ordering::Relaxed);
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        PLACES_TAKEN.fetch_and(!(1 << self.place), Ordering::AcqRel);
    }
}

impl Listener for Tally {
    type Data = ();

    fn on_enter(&self, _: &mut Entry, (): &mut ()) {
        self.add(1);
    }
}

/// The calling thread's calls of some functions.
#[derive(Debug)]
pub struct CallCount {
    interceptor: Interceptor,
    tally: Arc<Tally>,
}

impl CallCount {
    /// Starts to count the calls of these.
    pub fn new(functions: impl IntoIterator<Item = impl Into<Target>>) -> Result<Self, Error> {
        let counter = Self { interceptor: Interceptor::new()?, tally: Tally::new()? };
        functions.into_iter().try_for_each(|function| counter.add(function))?;
        Ok(counter)
    }

    /// Counts another function too.
    pub fn add(&self, function: impl Into<Target>) -> Result<(), Error> {
        self.interceptor.attach(function, &self.tally)
    }

    /// The calls of all threads.
    pub fn total(&self) -> u64 {
        self.tally.total.load(Ordering::Relaxed)
    }
}

impl Sampler for CallCount {
    fn sample(&self) -> u64 {
        self.tally.get()
    }

    fn name(&self) -> String {
        "calls".into()
    }

    fn unit(&self) -> String {
        "calls".into()
    }
}

struct Allocator {
    tally: Arc<Tally>,
    /// A mask of the arguments whose product is to be added.
    factors: u64,
}

impl Listener for Allocator {
    /// Whether it is the outermost.
    type Data = bool;

    fn on_enter(&self, call: &mut Entry, is_outermost: &mut bool) {
        let bit = 1 << self.tally.place;
        *is_outermost = ALLOCATING.replace(ALLOCATING.get() | bit) & bit == 0 || call.depth() == 0;
        if *is_outermost {
            let factors = (0..3).filter(|index| self.factors & 1 << index != 0);
            self.tally.add(factors.fold(1, |product, index| product.saturating_mul(call.argument(index) as u64)));
        }
    }

    fn on_leave(&self, _: &mut Return, is_outermost: &mut bool) {
        if *is_outermost {
            ALLOCATING.set(ALLOCATING.get() & !(1 << self.tally.place));
        }
    }
}

fn count_allocations(in_bytes: bool) -> Result<CallCount, Error> {
    let counter = CallCount::new([0usize; 0])?;
    // The first module that has a `malloc` is the one whose functions the program calls.
    let image = slowcall_process::own_image();
    let allocators =
        image.0.iter().map(|loaded| (loaded.bias, loaded.object.allocators())).find(|(_, found)| !found.is_empty());
    let (bias, found) = allocators.ok_or_else(|| Error::NotFound("this process has no malloc".into()))?;
    let listener = |&(_, factors): &(u64, u64)| {
        Arc::new(Allocator { tally: Arc::clone(&counter.tally), factors: if in_bytes { factors } else { 0 } })
    };
    let listeners: Vec<_> = found.iter().map(listener).collect();
    let attach =
        |batch, (&(entry, _), listener)| super::Batch::attach(batch, bias.wrapping_add(entry) as usize, listener);
    found
        .iter()
        .zip(&listeners)
        .fold(counter.interceptor.batch(), attach)
        .apply()?
        .into_iter()
        .collect::<Result<(), _>>()?;
    Ok(counter)
}

macro_rules! allocation_sampler {
    ($(#[$doc:meta])* $sampler:ident, $name:literal, $unit:literal, $in_bytes:literal) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $sampler(CallCount);

        impl $sampler {
            /// Starts to count.
            pub fn new() -> Result<Self, Error> {
                count_allocations($in_bytes).map(Self)
            }

            /// The count of all threads.
            pub fn total(&self) -> u64 {
                self.0.total()
            }
        }

        impl Sampler for $sampler {
            fn sample(&self) -> u64 {
                self.0.sample()
            }

            fn name(&self) -> String {
                $name.into()
            }

            fn unit(&self) -> String {
                $unit.into()
            }
        }
    };
}

allocation_sampler!(
    /// The calling thread's calls of `malloc`, `calloc`, `realloc` and the aligned allocators.
    MallocCount, "mallocs", "mallocs", false
);
allocation_sampler!(
    /// The bytes that the calling thread has asked those for.
    MallocBytes, "malloc-bytes", "bytes", true
);
