//! The perf events of one thread: samples by its CPU time and by its page faults, and its context switches.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::time::Duration;

use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use perf_event_open_sys::ioctls;
use slowcall_symbols::Registers;

use super::ids::ThreadId;
use super::locked_memory;
use super::memory::page_size;
use super::ring::{self, Fields, Ring, check};
use crate::arch;

/// A sample of every page fault would cost as much as the fault.
pub const FAULTS_PER_SAMPLE: u32 = 64;
/// How much of the stack a sample holds.
const STACK_BYTES: u32 = 16 << 10;
const LEAST_RING: usize = 64 << 10;
/// Enough for the time between two looks at the highest rate.
const FAIR_RING: usize = 128 << 10;
/// Enough for 12 ms at the highest rate.
const MOST_RING: usize = 1 << 20;

/// What this user may sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A thread wherever it runs.
    WithKernel,
    /// Only while it is in user mode.
    UserMode,
}

/// A thread's registers in user mode, and its stack from there up.
pub struct StackCopy<'a> {
    pub registers: Registers,
    pub preserved: arch::Preserved,
    pub bytes: &'a [u8],
}

impl StackCopy<'_> {
    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.registers.stack_pointer.0)?).ok()?;
        Some(u64::from_ne_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }
}

pub enum Record<'a> {
    /// It has run for another period.
    Tick { is_in_kernel: bool, stack: Option<StackCopy<'a>> },
    /// It has taken another [`FAULTS_PER_SAMPLE`] page faults.
    Faults(Option<StackCopy<'a>>),
    /// It left its CPU.
    Left { is_preempted: bool },
    /// It got a CPU.
    Arrived,
    /// Records are missing before this moment.
    Gap,
}

pub struct ThreadEvents {
    clock: File,
    /// It is switched with `clock`, and writes to the same ring.
    _faults: File,
    clock_id: u64,
    ring: Ring,
}

impl Access {
    /// Finds out with events on the calling thread, which it gives too. The first event of a kind on a machine takes
    /// milliseconds to open, and far longer if the CPUs are busy. None does while these are kept.
    pub fn find() -> io::Result<(Self, [File; 2])> {
        let open_both = |access| {
            let open = |kind| ring::open(sampling(kind, 1 << 30, access), 0, -1, None);
            Ok((access, [open(perf::PERF_COUNT_SW_TASK_CLOCK)?, open(perf::PERF_COUNT_SW_PAGE_FAULTS)?]))
        };
        open_both(Self::WithKernel).or_else(|_: io::Error| open_both(Self::UserMode))
    }
}

fn sampling(kind: u32, period: u64, access: Access) -> perf_event_attr {
    let mut attributes = ring::software_event(kind, period);
    attributes.sample_type = (perf::PERF_SAMPLE_IDENTIFIER
        | perf::PERF_SAMPLE_TIME
        | perf::PERF_SAMPLE_REGS_USER
        | perf::PERF_SAMPLE_STACK_USER)
        .into();
    attributes.sample_regs_user = arch::SAMPLED_REGISTERS;
    attributes.sample_stack_user = STACK_BYTES;
    attributes.set_sample_id_all(1);
    attributes.set_exclude_kernel((access == Access::UserMode).into());
    attributes
}

/// The ring for another thread, when `left` bytes of locked memory are free. It leaves room for several more.
fn ring_size(left: usize) -> usize {
    1 << (left / 3).clamp(FAIR_RING, MOST_RING).ilog2()
}

impl ThreadEvents {
    /// How many threads can have events at one time, by the limits on locked memory of this process and the earlier ones.
    pub fn room_beside(pid: u32) -> usize {
        locked_memory::heed(pid);
        let cap = locked_memory::cap();
        if cap < LEAST_RING + page_size() { 0 } else { (cap / (2 * FAIR_RING)).max(1) }
    }

    /// They start disabled.
    pub fn open(ThreadId { tid, .. }: ThreadId, access: Access) -> io::Result<Self> {
        let mut attributes = sampling(perf::PERF_COUNT_SW_TASK_CLOCK, 1 << 30, access);
        attributes.set_context_switch(1);
        let clock = ring::open(attributes, tid as i32, -1, None)?;
        let ring = Ring::map(&clock, LEAST_RING, ring_size(locked_memory::left()))?;
        let mut attributes = sampling(perf::PERF_COUNT_SW_PAGE_FAULTS, FAULTS_PER_SAMPLE.into(), access);
        attributes.set_disabled(0);
        let faults = ring::open(attributes, tid as i32, -1, Some(&clock))?;
        let mut clock_id = 0;
        // SAFETY: both descriptors are perf events, and the second request writes only `clock_id`.
        unsafe {
            check(ioctls::SET_OUTPUT(faults.as_raw_fd(), clock.as_raw_fd()))?;
            check(ioctls::ID(clock.as_raw_fd(), &raw mut clock_id))?;
        }
        Ok(Self { clock, _faults: faults, clock_id, ring })
    }

    /// Drops what is left from the last time, and starts.
    pub fn enable(&mut self, period: Duration) -> io::Result<()> {
        self.ring.drain(|_, _, _| true);
        self.set_period(period)?;
        // SAFETY: the descriptor is a perf event, and the requests take no pointer.
        unsafe {
            check(ioctls::RESET(self.clock.as_raw_fd(), 0))?;
            check(ioctls::ENABLE(self.clock.as_raw_fd(), 0)).map(drop)
        }
    }

    pub fn disable(&self) {
        // SAFETY: the descriptor is a perf event, and the request takes no pointer.
        unsafe { ioctls::DISABLE(self.clock.as_raw_fd(), 0) };
    }

    pub fn set_period(&self, period: Duration) -> io::Result<()> {
        let nanoseconds = period.as_nanos() as u64;
        // The kernel reads the period through a pointer, whatever the binding's type says.
        // SAFETY: the descriptor is a perf event, and the request reads only `nanoseconds`.
        check(unsafe { ioctls::PERIOD(self.clock.as_raw_fd(), (&raw const nanoseconds).addr() as u64) }).map(drop)
    }

    /// Whether the thread has had a CPU since the events were enabled.
    pub fn has_run(&self) -> bool {
        let mut count = [0; size_of::<u64>()];
        (&self.clock).read_exact(&mut count).is_ok() && u64::from_ne_bytes(count) > 0
    }

    /// Gives `visit` the records up to `until` with their times, all by the monotonic clock.
    pub fn drain(&mut self, until: Duration, mut visit: impl FnMut(Duration, Record)) {
        let clock_id = self.clock_id;
        self.ring.drain(|kind, flags, fields| match parse(kind, flags, fields, clock_id) {
            Some((at, _)) if at > until => false,
            Some((at, record)) => {
                visit(at, record);
                true
            }
            None => true,
        });
    }
}

fn parse<'a>(kind: u32, flags: u32, mut fields: Fields<'a>, clock_id: u64) -> Option<(Duration, Record<'a>)> {
    if kind == perf::PERF_RECORD_SAMPLE {
        let is_tick = fields.word()? == clock_id;
        let at = Duration::from_nanos(fields.word()?);
        let is_in_kernel = flags & perf::PERF_RECORD_MISC_CPUMODE_MASK == perf::PERF_RECORD_MISC_KERNEL;
        let stack = parse_stack(fields);
        return Some((at, if is_tick { Record::Tick { is_in_kernel, stack } } else { Record::Faults(stack) }));
    }
    // Any other record ends with its time and its event's id.
    fields.bytes(fields.0.len().checked_sub(2 * size_of::<u64>())?);
    let at = Duration::from_nanos(fields.word()?);
    let record = match kind {
        perf::PERF_RECORD_SWITCH if flags & perf::PERF_RECORD_MISC_SWITCH_OUT == 0 => Record::Arrived,
        perf::PERF_RECORD_SWITCH => {
            Record::Left { is_preempted: flags & perf::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 }
        }
        perf::PERF_RECORD_LOST | perf::PERF_RECORD_THROTTLE | perf::PERF_RECORD_UNTHROTTLE => Record::Gap,
        _ => return None,
    };
    Some((at, record))
}

fn parse_stack(mut fields: Fields<'_>) -> Option<StackCopy<'_>> {
    if fields.word()? != u64::from(perf::PERF_SAMPLE_REGS_ABI_64) {
        return None;
    }
    let mut sampled = arch::Sampled::default();
    for register in &mut sampled {
        *register = fields.word()?;
    }
    let (registers, preserved) = arch::sampled_registers(sampled);
    let room = fields.word()?;
    let bytes = fields.bytes(room as usize)?;
    let used = fields.word().unwrap_or(0);
    Some(StackCopy { registers, preserved, bytes: bytes.get(..used as usize)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_ne_bytes()).collect()
    }

    #[test]
    fn a_sample_gives_only_the_part_of_its_stack_that_was_copied() {
        let record = bytes(&[7, 500, perf::PERF_SAMPLE_REGS_ABI_64.into(), 1, 2, 3, 4, 5, 6, 7, 8, 16, 0xaa, 0xbb, 8]);
        let parsed = parse(perf::PERF_RECORD_SAMPLE, perf::PERF_RECORD_MISC_USER, Fields(&record), 7);
        let Some((_, Record::Tick { stack: Some(stack), .. })) = parsed else { panic!("no tick") };
        assert_eq!(stack.bytes, 0xaa_u64.to_ne_bytes());
    }

    #[test]
    fn a_quarter_of_the_usual_limit_has_one_large_ring_and_seven_more() {
        let mut left = 2 << 20;
        let sizes = [(); 8].map(|()| {
            let size = ring_size(left);
            left -= size + 4096;
            size >> 10
        });
        assert_eq!(sizes, [512, 256, 256, 256, 128, 128, 128, 128]);
    }

    #[test]
    fn a_switch_says_whether_it_was_a_preemption() {
        let flags = perf::PERF_RECORD_MISC_SWITCH_OUT | perf::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        let record = bytes(&[500, 7]);
        let parsed = parse(perf::PERF_RECORD_SWITCH, flags, Fields(&record), 7);
        assert!(matches!(parsed, Some((at, Record::Left { is_preempted: true })) if at.as_nanos() == 500));
    }
}
