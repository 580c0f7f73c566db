//! Readings of what a thread has used.

use core::mem::MaybeUninit;

use slowcall_intercept::sys;
use slowcall_protocol::recipe::{Recipe, Sampler};
use slowcall_protocol::recording_options;
use slowcall_record::{System, Usage};

use crate::callbacks;
use crate::clock::{monotonic, system_clock};
use crate::recording::Recording;
use crate::thread::{Thread, WriteContext};

/// Reads a recipe's sampler.
pub fn read(context: &WriteContext, recipe: &Recipe) -> Option<u64> {
    match recipe.sampler {
        Sampler::Callback => {
            callbacks::ask(context, recipe.sampler_argument, callbacks::invocation(core::ptr::null_mut(), 0, 0))
        }
        sampler => read_built_in(sampler, recipe.sampler_argument),
    }
}

/// Whether reading the sampler of a call with these flags makes the kernel notice that the thread's time slice is over.
///
/// The thread is then preempted at the first reading after its slice ended. So the reading at entry must come before
/// the call's start, and the one at return before its end: each preemption stays with the code that used the slice up.
pub fn draws_preemptions(context: &WriteContext, flags: u32) -> bool {
    context.recording.recipes.recipe(flags).is_some_and(|recipe| recipe.sampler == Sampler::Cpu)
}

pub fn read_built_in(sampler: Sampler, argument: u64) -> Option<u64> {
    match sampler {
        Sampler::Callback => None,
        Sampler::Wall => Some(monotonic()),
        Sampler::Cycles => Some(slowcall_record::clock::counter()),
        Sampler::Cpu => system_clock(libc::CLOCK_THREAD_CPUTIME_ID),
        Sampler::User if argument == 0 => resources().map(|used| nanoseconds(used.ru_utime)),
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

impl System for Recording {
    #[inline(always)]
    fn now(&self) -> u64 {
        Self::now(self)
    }

    fn usage(&self) -> Option<Usage> {
        if self.has(recording_options::NO_SYSCALLS) {
            return None;
        }
        let used = resources()?;
        Some(Usage {
            cpu: nanoseconds(used.ru_utime) + nanoseconds(used.ru_stime),
            waits: used.ru_nvcsw as u64,
            preemptions: used.ru_nivcsw as u64,
            minor_faults: used.ru_minflt as u64,
            major_faults: used.ru_majflt as u64,
        })
    }

    fn cpu_time(&self) -> Option<u64> {
        system_clock(libc::CLOCK_THREAD_CPUTIME_ID)
    }
}

fn nanoseconds(time: libc::timeval) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000
}

fn resources() -> Option<libc::rusage> {
    let mut used = MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the kernel fills in all of `used` when it succeeds.
    unsafe {
        sys::call(libc::SYS_getrusage, [libc::RUSAGE_THREAD as usize, used.as_mut_ptr() as usize]).ok()?;
        Some(used.assume_init())
    }
}
