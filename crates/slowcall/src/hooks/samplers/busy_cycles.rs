//! A thread's busy cycles, from a hardware counter where there is one.

use std::cell::OnceCell;
use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::sync::LazyLock;

use perf_event_open_sys::{bindings, perf_event_open};
use slowcall_control::SamplerChoice;
use slowcall_read::Origin;
use slowcall_record::clock;

use super::{BuiltIn, Sampler, ThreadCpu};

/// A type and a configuration, as in `perf_event_attr`.
#[derive(Clone, Copy)]
struct Event {
    kind: u32,
    config: u32,
}

const CPU_CYCLES: Event = Event { kind: bindings::PERF_TYPE_HARDWARE, config: bindings::PERF_COUNT_HW_CPU_CYCLES };

/// The cycles for which the calling thread was on a CPU.
///
/// They come from a hardware counter, which keeps a descriptor open in each thread. Most virtual machines have none:
/// there they are the thread's CPU time at the rate of the time-stamp counter, and the report says so.
#[derive(Clone, Copy, Debug)]
pub struct BusyCycles {
    has_counter: bool,
}

impl BusyCycles {
    /// Finds out which of the two this machine allows.
    pub fn new() -> Self {
        Self { has_counter: Counter::open(CPU_CYCLES).is_some() }
    }

    /// Whether it reads a hardware counter.
    pub fn uses_hardware_counter(&self) -> bool {
        self.has_counter
    }
}

impl Default for BusyCycles {
    fn default() -> Self {
        Self::new()
    }
}

impl Sampler for BusyCycles {
    fn sample(&self) -> u64 {
        static RATE: LazyLock<slowcall_read::Timebase> =
            LazyLock::new(|| Origin::now(clock::counter).measured(clock::counter));
        thread_local!(static COUNTER: OnceCell<Option<Counter>> = const { OnceCell::new() });
        if !self.has_counter {
            return RATE.ticks(ThreadCpu.sample());
        }
        let read =
            |counter: &OnceCell<Option<Counter>>| counter.get_or_init(|| Counter::open(CPU_CYCLES)).as_ref()?.read();
        COUNTER.try_with(read).ok().flatten().expect("this thread has no cycle counter; it may be out of descriptors")
    }

    fn name(&self) -> String {
        SamplerChoice::BusyCycles.to_string()
    }

    fn unit(&self) -> String {
        SamplerChoice::BusyCycles.unit().into()
    }

    fn built_in(&self) -> Option<BuiltIn> {
        (!self.has_counter).then_some(BuiltIn(SamplerChoice::BusyCycles))
    }
}

/// Counts an event for the thread that opened it.
struct Counter(File);

impl Counter {
    fn open(event: Event) -> Option<Self> {
        let mut attributes = bindings::perf_event_attr::default();
        attributes.size = size_of_val(&attributes) as u32;
        attributes.type_ = event.kind;
        attributes.config = event.config.into();
        Self::open_with(attributes).or_else(|| {
            // Without privilege only user mode may be counted.
            attributes.set_exclude_kernel(1);
            attributes.set_exclude_hv(1);
            Self::open_with(attributes)
        })
    }

    fn open_with(mut attributes: bindings::perf_event_attr) -> Option<Self> {
        const THIS_THREAD: i32 = 0;
        const ANY_CPU: i32 = -1;
        const NO_GROUP: i32 = -1;
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes state their true size, and hold no address.
        let number = unsafe { perf_event_open(&raw mut attributes, THIS_THREAD, ANY_CPU, NO_GROUP, flags) };
        // SAFETY: the descriptor is new, so nothing else owns it.
        (number >= 0).then(|| Self(unsafe { File::from_raw_fd(number) }))
    }

    fn read(&self) -> Option<u64> {
        let mut count = [0; 8];
        (&self.0).read_exact(&mut count).ok().map(|()| u64::from_ne_bytes(count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_counts_its_own_thread() {
        const PAGE_FAULTS: Event =
            Event { kind: bindings::PERF_TYPE_SOFTWARE, config: bindings::PERF_COUNT_SW_PAGE_FAULTS };
        const PAGES: usize = 300;
        let touch =
            || (0..PAGES).for_each(|_| _ = std::hint::black_box(std::hint::black_box(vec![0u8; 64 << 20])[32 << 20]));
        let counter = Counter::open(PAGE_FAULTS).expect("perf_event_paranoid allows software events");
        std::thread::spawn(touch).join().unwrap();
        let before = counter.read().unwrap();
        touch();
        assert!(before < PAGES as u64);
        assert!(counter.read().unwrap() - before >= PAGES as u64);
    }
}
