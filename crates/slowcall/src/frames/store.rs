//! Recorder memory and its clock, from one reset to the next.

use std::alloc::{self, Layout};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Instant;

use slowcall_read::{Origin, Timebase};
use slowcall_record::{Recorder, Region, System, Usage, Word, clock};

use super::{Builder, ManualClock, fork};
use crate::system;

pub(super) struct Store {
    /// Borrows `memory`. Whoever copies it keeps the store alive.
    pub recorder: Recorder<'static>,
    /// Tells it from every other store. It is never zero.
    pub number: u32,
    pub generation: u32,
    pub uses_counter: bool,
    pub manual_clock: Option<ManualClock>,
    /// How often a sampler has looked at it.
    pub looks: AtomicU64,
    origin: Origin,
    _memory: Memory,
}

struct Memory(*mut u8, Layout);

// SAFETY: it is only a block to free.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and the store that used it is gone.
        unsafe { alloc::dealloc(self.0, self.1) };
    }
}

impl Store {
    pub fn new(builder: &Builder) -> Self {
        const LINE: usize = 64;
        static LAST_NUMBER: AtomicU32 = AtomicU32::new(0);
        let size = Region::mapping_size(builder.settings.capacity as usize);
        // With no more than a word's alignment it comes from `calloc`, whose pages cost nothing until they are used.
        let layout = Layout::array::<Word>((size + LINE) / size_of::<Word>()).expect("the capacity is bounded");
        // SAFETY: the layout is not empty.
        let memory = Memory(unsafe { alloc::alloc_zeroed(layout) }, layout);
        if memory.0.is_null() {
            alloc::handle_alloc_error(layout);
        }
        // SAFETY: the words are zeros within the block, which lives as long as the store.
        let words = unsafe {
            std::slice::from_raw_parts(memory.0.add(memory.0.align_offset(LINE)).cast(), size / size_of::<Word>())
        };
        let manual_clock = builder.clock.clone();
        let mut settings = builder.settings;
        let uses_counter = manual_clock.is_none() && system::has_counter();
        let origin = Origin::now(|| if uses_counter { clock::counter() } else { nanoseconds(manual_clock.as_ref()) });
        if uses_counter {
            settings.ticks_per_microsecond = origin.rough_ticks_per_microsecond(clock::counter);
        }
        Self {
            recorder: Recorder::create(Region::new(words).expect("the size is that of a region"), settings),
            number: LAST_NUMBER.fetch_add(1, Ordering::Relaxed) + 1,
            generation: fork::generation(),
            uses_counter,
            manual_clock,
            looks: AtomicU64::new(0),
            origin,
            _memory: memory,
        }
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        if self.uses_counter { clock::counter() } else { nanoseconds(self.manual_clock.as_ref()) }
    }

    pub fn timebase(&self) -> Timebase {
        if self.uses_counter { self.origin.measured(clock::counter) } else { self.origin.exact(self.now()) }
    }
}

impl System for Store {
    fn now(&self) -> u64 {
        Self::now(self)
    }

    fn usage(&self) -> Option<Usage> {
        if self.manual_clock.is_some() { None } else { system::usage() }
    }

    fn cpu_time(&self) -> Option<u64> {
        system::cpu_time()
    }
}

/// Never zero, which in a record means that no clock was read.
#[inline(never)]
fn nanoseconds(manual: Option<&ManualClock>) -> u64 {
    static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
    1 + manual.map_or_else(|| START.elapsed().as_nanos() as u64, ManualClock::nanoseconds)
}
