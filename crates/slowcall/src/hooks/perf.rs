//! A thread's busy cycles, from a hardware counter where there is one.

use std::cell::OnceCell;
use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::sync::LazyLock;

use slowcall_control::SamplerChoice;
use slowcall_read::Origin;
use slowcall_record::clock;

use super::Sampler;
use super::samplers::{BuiltIn, ThreadCpu};

/// A type and a configuration, as in `perf_event_attr`.
type Event = (u32, u64);
const CPU_CYCLES: Event = (0, 0);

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
    fn open((kind, config): Event) -> Option<Self> {
        const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 0b110_0000;
        const CLOSE_ON_EXEC: libc::c_ulong = 8;
        let open = |flags: u64| {
            // The first version of `perf_event_attr`: type and size, config, three words that stay zero, and flags.
            let attributes = [u64::from(kind) | 64 << 32, config, 0, 0, 0, flags, 0, 0];
            // SAFETY: it only reads the attributes, and a new descriptor is ours.
            unsafe {
                let number = libc::syscall(libc::SYS_perf_event_open, &raw const attributes, 0, -1, -1, CLOSE_ON_EXEC);
                (number >= 0).then(|| Self(File::from_raw_fd(number as i32)))
            }
        };
        // Without privilege only user mode may be counted.
        open(0).or_else(|| open(EXCLUDE_KERNEL_AND_HYPERVISOR))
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
        const PAGE_FAULTS: Event = (1, 2);
        const PAGES: usize = 300;
        let touch =
            || (0..PAGES).for_each(|_| _ = std::hint::black_box(std::hint::black_box(vec![0u8; 64 << 20])[32 << 20]));
        let counter = Counter::open(PAGE_FAULTS).expect("perf_event_paranoid allows software events");
        std::thread::spawn(touch).join().unwrap();
        let before = counter.read().unwrap();
        touch();
        assert!(before < PAGES as u64 && counter.read().unwrap() - before >= PAGES as u64);
    }
}
