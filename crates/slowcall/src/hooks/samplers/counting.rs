//! The samplers that count what a thread calls.
//!
//! They are listeners, and don't use the counters that the agent keeps for the command line. Those have no total over
//! all threads, can't be turned off again, and take no notice of `Ignoring`.

use std::cell::Cell;
use std::sync::Arc;

use slowcall_protocol::AllocatorKind;

use super::tally::Tally;
use super::{BuiltIn, Sampler};
use crate::hooks::{Entry, Error, Interceptor, Listener, Return, Target};

thread_local! {
    /// For each tally's place, whether this thread is in an allocator, which may call another.
    static ALLOCATING: Cell<u64> = const { Cell::new(0) };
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
        for function in functions {
            counter.add(function)?;
        }
        Ok(counter)
    }

    /// Counts another function too.
    pub fn add(&self, function: impl Into<Target>) -> Result<(), Error> {
        self.interceptor.attach(function, &self.tally)
    }

    /// The calls of all threads.
    pub fn total(&self) -> u64 {
        self.tally.total()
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

    fn built_in(&self) -> Option<BuiltIn> {
        Some(self.tally.for_agent("calls", "calls"))
    }
}

/// Counts the calls of one allocation function that no other such function makes.
struct AllocationListener {
    tally: Arc<Tally>,
    kind: AllocatorKind,
    amount: Amount,
}

impl Listener for AllocationListener {
    /// Whether the call is the outermost allocation.
    type Data = bool;

    fn on_enter(&self, call: &mut Entry, is_outermost: &mut bool) {
        let bit = 1 << self.tally.place();
        let was_allocating = ALLOCATING.replace(ALLOCATING.get() | bit) & bit != 0;
        // A jump out of an allocator leaves the bit set, but no call open.
        *is_outermost = !was_allocating || call.depth() == 0;
        if *is_outermost {
            self.tally.add(match self.amount {
                Amount::One => 1,
                Amount::Bytes => self.kind.bytes(|index| call.argument(index)),
            });
        }
    }

    fn on_leave(&self, _: &mut Return, is_outermost: &mut bool) {
        if *is_outermost {
            ALLOCATING.set(ALLOCATING.get() & !(1 << self.tally.place()));
        }
    }
}

/// What an allocation adds to a count.
#[derive(Clone, Copy)]
enum Amount {
    One,
    Bytes,
}

fn count_allocations(amount: Amount) -> Result<CallCount, Error> {
    let counter = CallCount::new([0usize; 0])?;
    // The first module that has a `malloc` is the one whose functions the program calls.
    let loaded = slowcall_process::own_image().0.into_iter().find(|loaded| loaded.object.has_allocator());
    let loaded = loaded.ok_or_else(|| Error::NotFound("this process has no malloc".into()))?;
    let mut listeners = Vec::new();
    for allocator in loaded.object.allocators() {
        let listener = Arc::new(AllocationListener { tally: Arc::clone(&counter.tally), kind: allocator.kind, amount });
        listeners.push((loaded.bias.wrapping_add(allocator.entry) as usize, listener));
    }
    let mut batch = counter.interceptor.batch();
    for (address, listener) in &listeners {
        batch = batch.attach(*address, listener);
    }
    for outcome in batch.apply()? {
        outcome?;
    }
    Ok(counter)
}

macro_rules! allocation_sampler {
    ($(#[$doc:meta])* $sampler:ident, $name:literal, $unit:literal, $amount:expr) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $sampler(CallCount);

        impl $sampler {
            /// Starts to count.
            pub fn new() -> Result<Self, Error> {
                count_allocations($amount).map(Self)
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

            fn built_in(&self) -> Option<BuiltIn> {
                Some(self.0.tally.for_agent($name, $unit))
            }
        }
    };
}

allocation_sampler!(
    /// The calling thread's calls of `malloc`, `calloc`, `realloc` and the aligned allocators.
    MallocCount, "mallocs", "mallocs", Amount::One
);
allocation_sampler!(
    /// The bytes that the calling thread has asked those for.
    MallocBytes, "malloc-bytes", "bytes", Amount::Bytes
);
