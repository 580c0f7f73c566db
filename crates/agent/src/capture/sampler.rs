//! Readings of what a thread has used.

use core::cell::Cell;

use slowcall_protocol::recipe::Sampler;
use slowcall_protocol::{ThreadWord, recording_options};

use super::callbacks;
use crate::os::clock::{monotonic, resources, system_clock, timeval_nanoseconds};
use crate::state::thread::Thread;
use crate::state::writers::WriteContext;

/// The reading at the moment `now` of the recording's clock, if that takes only a few instructions.
#[inline(always)]
pub fn read_at_hand(context: &WriteContext, sampler: Sampler, argument: u64, now: u64) -> Option<u64> {
    match sampler {
        Sampler::Cycles if context.recording.has(recording_options::COUNTER) => Some(now),
        Sampler::Counter => context.thread.counters.get(argument as usize).map(Cell::get),
        Sampler::ThreadWord => read_if_located(context.thread, ThreadWord::from_word(argument)),
        _ => None,
    }
}

/// Reads any sampler.
pub fn read(context: &WriteContext, sampler: Sampler, argument: u64) -> Option<u64> {
    let ask = |callback| callbacks::ask(context, callback, callbacks::invocation(core::ptr::null_mut(), 0, 0));
    match sampler {
        Sampler::Callback => ask(argument),
        Sampler::ThreadWord => {
            let word = ThreadWord::from_word(argument);
            context.thread.located.set([word.locator, ask(word.locator)?]);
            read_if_located(context.thread, word)
        }
        sampler => read_built_in(sampler, argument),
    }
}

#[inline(always)]
fn read_if_located(thread: &Thread, word: ThreadWord) -> Option<u64> {
    let [locator, array] = thread.located.get();
    // SAFETY: the word comes from a recipe, and its locator has given this thread's array since that recording began.
    (locator == word.locator).then(|| unsafe { *(array as *const u64).add(word.index.into()) })
}

/// Whether reading a sampler makes the kernel notice that the thread's time slice is over.
///
/// The thread is then preempted at the first reading after its slice ended. So the reading at entry must come before
/// the call's start, and the one at return before its end: each preemption stays with the code that used the slice up.
pub fn draws_preemptions(sampler: Sampler) -> bool {
    sampler == Sampler::Cpu
}

pub fn read_built_in(sampler: Sampler, argument: u64) -> Option<u64> {
    match sampler {
        Sampler::Callback | Sampler::ThreadWord => None,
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
