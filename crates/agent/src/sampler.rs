//! Readings of what a thread has used.

use core::mem::MaybeUninit;

use slowcall_intercept::sys;
use slowcall_protocol::recipe::{Recipe, Sampler};
use slowcall_record::Usage;

use crate::callbacks;
use crate::clock::{monotonic, system_clock};
use crate::thread::{Lane, Thread};

/// Reads a recipe's sampler.
pub fn read(lane: &Lane, recipe: &Recipe) -> Option<u64> {
    match recipe.sampler {
        Sampler::Callback => {
            callbacks::ask(lane, recipe.sampler_argument, callbacks::invocation(core::ptr::null_mut(), 0, 0))
        }
        sampler => read_built_in(sampler, recipe.sampler_argument),
    }
}

pub fn read_built_in(sampler: Sampler, argument: u64) -> Option<u64> {
    match sampler {
        Sampler::Callback => None,
        Sampler::Wall => Some(monotonic()),
        Sampler::Cycles => Some(slowcall_record::clock::counter()),
        Sampler::Cpu => system_clock(libc::CLOCK_THREAD_CPUTIME_ID),
        Sampler::User if argument == 0 => {
            resources().map(|used| used.ru_utime.tv_sec as u64 * 1_000_000_000 + used.ru_utime.tv_usec as u64 * 1000)
        }
        Sampler::User => system_clock(user_clock_of(argument as i32)),
        Sampler::PageFaults => resources().map(|used| (used.ru_minflt + used.ru_majflt) as u64),
        Sampler::Counter => Thread::current().counters.get(argument as usize).map(|counter| counter.get()),
    }
}

/// The kernel's id for a thread's clock of time in user mode.
fn user_clock_of(tid: i32) -> libc::clockid_t {
    const PER_THREAD: i32 = 4;
    const VIRTUAL: i32 = 1;
    !tid << 3 | PER_THREAD | VIRTUAL
}

/// The thread's usage so far. `getrusage` has a CPU time too, but one too coarse to use.
pub fn usage() -> Option<Usage> {
    let (cpu, used) = (system_clock(libc::CLOCK_THREAD_CPUTIME_ID)?, resources()?);
    Some([cpu, used.ru_nvcsw as u64, used.ru_nivcsw as u64, used.ru_minflt as u64, used.ru_majflt as u64])
}

fn resources() -> Option<libc::rusage> {
    let mut used = MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the kernel fills in all of `used` when it succeeds.
    unsafe {
        sys::call(libc::SYS_getrusage, [libc::RUSAGE_THREAD as usize, used.as_mut_ptr() as usize]).ok()?;
        Some(used.assume_init())
    }
}
