//! Notes which thread wakes a late call. A glibc mutex names its owner, but other locks leave no trace of theirs.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use slowcall_intercept::sys;
use slowcall_record::layout::Waking;
use slowcall_record::{Owner, Ticks};

use super::probes::Caller;
use crate::os::{awaited, process, restrictions};
use crate::state::recording::{Recording, RecordingHandle};
use crate::state::thread::Thread;

/// Runs before the program wakes the waiters of the object at `address`.
#[inline]
pub fn before(how: Waking, address: usize, caller: Caller) {
    if awaited::any() {
        note(how, address, caller);
    }
}

/// Runs before the program makes a `futex` system call.
pub fn before_futex(address: usize, operation: usize, caller: Caller) {
    let command = operation as i32 & libc::FUTEX_CMD_MASK;
    if matches!(command, libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET) {
        before(Waking::Futex, address, caller);
    }
}

#[cold]
fn note(how: Waking, address: usize, caller: Caller) {
    let wakes = &Thread::current().wakes;
    if wakes.replace(wakes.get().wrapping_add(1)) == 0 {
        check_watcher(caller);
    }
    if how == Waking::Rwlock {
        // SAFETY: the address is that of a `pthread_rwlock_t`, whose first word the function is about to read itself,
        // and which glibc changes only atomically.
        let state = unsafe { AtomicU32::from_ptr(address as *mut u32) }.load(Relaxed);
        if !unlock_may_wake(state) {
            return;
        }
    }
    let size = match how {
        Waking::Futex => size_of::<u32>(),
        Waking::Condvar => size_of::<libc::pthread_cond_t>(),
        Waking::Semaphore => size_of::<libc::sem_t>(),
        Waking::Rwlock => size_of::<libc::pthread_rwlock_t>(),
    };
    if let Some(recording) = supervised() {
        let object = address as u64..address.saturating_add(size) as u64;
        recording.recorder.note_wake(object, how, || who_and_when(&recording, caller));
    }
}

/// Whether unlocking a read-write lock can end a wait. `state` is glibc's `__readers`, as it has been since 2.25.
fn unlock_may_wake(state: u32) -> bool {
    const IN_WRITE_PHASE: u32 = 1;
    const HAS_WRITER: u32 = 2;
    const READERS_SHIFT: u32 = 3;
    // Only the last reader to leave lets a writer in.
    state & IN_WRITE_PHASE != 0 || (state & HAS_WRITER != 0 && state >> READERS_SHIFT == 1)
}

/// Stops the noting if the watcher has died in the middle of a wait. One that is only slow starts it again.
fn check_watcher(caller: Caller) {
    if let Some(recording) = supervised()
        && let Some(watch) = recording.recorder.watch()
        && who_and_when(&recording, caller).1 > watch.awaited_until.get()
    {
        recording.recorder.header().awaited_futexes.set(0);
    }
}

fn supervised() -> Option<RecordingHandle> {
    RecordingHandle::supervised().filter(|_| !process::avoids_syscalls()).map(|(_, recording)| recording)
}

/// The time is zero for a thread that may not read the clock.
fn who_and_when(recording: &Recording, caller: Caller) -> (Owner, Ticks) {
    let (owner, has_clock) = match caller {
        Caller::Thread => Thread::current().identify(),
        Caller::VforkChild => (Owner { pid: sys::pid(), tid: sys::tid() }, restrictions::may_read_counter()),
    };
    (owner, Ticks(if has_clock { recording.now() } else { 0 }))
}

#[cfg(test)]
mod tests {
    use super::unlock_may_wake;

    #[test]
    fn only_the_last_reader_wakes_a_writer() {
        assert_eq!([1 << 3 | 2, 2 << 3 | 2].map(unlock_may_wake), [true, false]);
    }

    #[test]
    fn a_reader_wakes_nobody_if_no_writer_waits() {
        assert!(!unlock_may_wake(1 << 3));
    }

    #[test]
    fn a_writer_may_always_wake() {
        assert!(unlock_may_wake(3));
    }
}
