//! Notes which thread wakes a late call. A glibc mutex names its owner, but other locks leave no trace of theirs.

use slowcall_intercept::sys;
use slowcall_record::layout::Waking;
use slowcall_record::{Owner, Ticks};

use crate::os::{awaited, process, restrictions};
use crate::state::recording::RecordingHandle;

/// Runs before the program wakes the waiters of the object at `address`.
#[inline]
pub fn before(how: Waking, address: usize) {
    if awaited::any() {
        note(how, address as u64);
    }
}

/// Runs before the program makes a `futex` system call.
pub fn before_futex(address: usize, operation: usize) {
    let command = operation as i32 & libc::FUTEX_CMD_MASK;
    if matches!(command, libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET) {
        before(Waking::Futex, address);
    }
}

#[cold]
fn note(how: Waking, address: u64) {
    let size = match how {
        Waking::Futex => size_of::<u32>(),
        Waking::Condvar => size_of::<libc::pthread_cond_t>(),
        Waking::Semaphore => size_of::<libc::sem_t>(),
        Waking::Rwlock => size_of::<libc::pthread_rwlock_t>(),
    };
    let Some((_, recording)) = RecordingHandle::supervised().filter(|_| !process::avoids_syscalls()) else { return };
    recording.recorder.note_wake(address..address.saturating_add(size as u64), how, || {
        let at = if restrictions::may_read_counter() { recording.now() } else { 0 };
        (Owner { pid: sys::pid(), tid: sys::tid() }, Ticks(at))
    });
}
