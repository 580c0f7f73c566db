//! Readings of what a thread has used.

use slowcall_protocol::recipe::{Recipe, Sampler};

use super::callbacks;
use crate::os::clock::{monotonic, resources, system_clock, timeval_nanoseconds};
use crate::state::thread::Thread;
use crate::state::writers::WriteContext;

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
        Sampler::User if argument == 0 => resources().map(|used| timeval_nanoseconds(used.ru_utime)),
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
