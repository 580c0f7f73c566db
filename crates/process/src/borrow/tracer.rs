//! Runs each spell of tracing on a thread of its own.
//!
//! A thread that is stuck in the kernel can't be detached, and would stop for good when it came out. But the kernel
//! lets go of it when the thread that traces it ends. Meanwhile the calling thread is free to reap.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;
use std::{io, mem, panic, thread};

use crate::proc::Process;
use crate::sys;

/// As much as a main thread has, since the work reads modules and their code.
const STACK_LEN: usize = 8 << 20;
const TIME_BETWEEN_REAPINGS: Duration = Duration::from_millis(20);

/// How long a spell waits for the one before. That one may be stuck, and its thread may be no part of this one.
const WAIT_FOR_TURN: Duration = Duration::from_secs(1);

/// The processes that one of our threads is tracing.
static TRACED: Mutex<Vec<u32>> = Mutex::new(Vec::new());
static TURN_ENDED: Condvar = Condvar::new();

/// The right to trace the threads of one process, until it is dropped.
pub struct Turn(u32);

impl Drop for Turn {
    fn drop(&mut self) {
        TRACED.lock().unwrap_or_else(PoisonError::into_inner).retain(|&pid| pid != self.0);
        TURN_ENDED.notify_all();
    }
}

/// Waits for at most `patience` until no other thread of ours is tracing a process. A thread can have only one tracer.
pub fn take_turn(pid: u32, patience: Duration) -> Option<Turn> {
    let traced = TRACED.lock().unwrap_or_else(PoisonError::into_inner);
    let waited = TURN_ENDED.wait_timeout_while(traced, patience, |traced| traced.contains(&pid));
    let (mut traced, _) = waited.unwrap_or_else(PoisonError::into_inner);
    if traced.contains(&pid) {
        return None;
    }
    traced.push(pid);
    Some(Turn(pid))
}

/// Runs `work`, which traces threads of `process`. None of them is traced afterwards.
pub fn as_tracer<T: Send>(process: Process, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let _turn = take_turn(process.pid, WAIT_FOR_TURN);
    let (sender, receiver) = mpsc::channel::<()>();
    let (tracer, result) = thread::scope(|scope| {
        let tracer = thread::Builder::new().stack_size(STACK_LEN).spawn_scoped(scope, move || {
            let _dropped_at_end = sender;
            (sys::tid(), work())
        })?;
        while receiver.recv_timeout(TIME_BETWEEN_REAPINGS) == Err(RecvTimeoutError::Timeout) {
            reap_dead_threads(process);
        }
        io::Result::Ok(tracer.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })?;
    wait_until_gone(tracer);
    result
}

/// A thread can be joined a moment before the kernel lets go of its tracees.
pub fn wait_until_gone(tracer: u32) {
    while is_own_thread(tracer) {
        thread::yield_now();
    }
}

fn is_own_thread(tid: u32) -> bool {
    // SAFETY: signal zero is not sent.
    unsafe { sys::call(libc::SYS_tgkill, [sys::pid() as usize, tid as usize, 0]) }.is_ok()
}

/// An `exec` kills the other threads and waits until they are reaped, with a lock held that `PTRACE_SEIZE` waits for.
fn reap_dead_threads(process: Process) {
    // The main thread is not waited for, and its id passes to the one that executes.
    for tid in process.threads().into_iter().filter(|&tid| tid != process.pid) {
        // Stops are reported too, and those are the tracer's to take.
        if has_died(tid, libc::WNOWAIT) {
            has_died(tid, 0);
        }
    }
}

/// Whether a traced thread has died. Unless `flags` has `WNOWAIT`, this takes the thread's report.
fn has_died(tid: u32, flags: libc::c_int) -> bool {
    // SAFETY: zeros are a valid `siginfo_t`.
    let mut report: libc::siginfo_t = unsafe { mem::zeroed() };
    // SAFETY: it writes only `report`.
    unsafe { libc::waitid(libc::P_PID, tid, &raw mut report, libc::WEXITED | libc::WNOHANG | libc::__WALL | flags) };
    matches!(report.si_code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED)
}
