//! A process can't trace its own threads, so a helper process does, in the same memory. The caller sleeps meanwhile.

use std::ffi::{c_int, c_ulong, c_void};
use std::path::Path;
use std::{fs, io, ptr};

use crate::arch::continuation;
use crate::patch::Patches;
use crate::ptrace::{Frozen, Stopped, Tasks, Tracee, room_for};
use crate::sys::{self, Descriptor, Errno};

const HELPER_STACK: usize = 256 << 10;

/// All that the helper needs, since it can't allocate.
struct Job<'a> {
    tracee: Tracee,
    caller: u32,
    patches: &'a Patches,
    room: Vec<Option<Stopped>>,
    outcome: Result<(), Errno>,
}

/// Applies the patches with the other threads stopped. The process has about this many threads.
pub fn apply(patches: &Patches, threads: usize) -> io::Result<()> {
    let tracee = Tracee {
        pid: sys::pid(),
        tasks: Tasks(Descriptor::open(c"/proc/self/task", libc::O_DIRECTORY)?),
        memory: Descriptor::open(c"/proc/self/mem", libc::O_RDWR)?,
        pidfd: None,
        continuation: continuation::code().as_ptr() as u64,
        former_continuation: None,
    };
    let room = room_for(threads);
    let mut job = Job { tracee, caller: sys::tid(), patches, room, outcome: Err(Errno(libc::ECHILD)) };
    match run_helper(&mut job) {
        // Yama lets a child trace its parent only if the parent names it, or an ancestor of it.
        Err(error) if error.raw_os_error() == Some(libc::EPERM) && must_name_tracer() => {
            name_tracer(sys::pid());
            let result = run_helper(&mut job);
            // Whoever the program had named is lost, as there is no way to ask for it.
            name_tracer(0);
            result
        }
        result => result,
    }
}

/// Whether Yama is in the one mode where naming a tracer counts. Where the setting is hidden, it may be.
fn must_name_tracer() -> bool {
    match fs::read("/proc/sys/kernel/yama/ptrace_scope") {
        Ok(scope) => scope.trim_ascii() == b"1",
        // Only a kernel without Yama shows the other settings and lacks this one.
        Err(error) => error.kind() != io::ErrorKind::NotFound || !Path::new("/proc/sys/kernel").exists(),
    }
}

fn name_tracer(pid: u32) {
    // SAFETY: it changes only who may trace this process.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, c_ulong::from(pid)) };
}

fn run_helper(job: &mut Job) -> io::Result<()> {
    // With no exit signal, the program's own `wait` and `SIGCHLD` never hear of the helper.
    const FLAGS: c_int = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::CLONE_UNTRACED;
    let mut stack = vec![0u128; HELPER_STACK / size_of::<u128>()];
    // SAFETY: the helper has a stack of its own, makes only raw system calls, and has ended when `clone` returns.
    let helper = unsafe { libc::clone(help, stack.as_mut_ptr_range().end.cast(), FLAGS, ptr::from_mut(job).cast()) };
    if helper == -1 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it only reaps the helper.
    unsafe { libc::waitpid(helper, ptr::null_mut(), libc::__WALL) };
    Ok(job.outcome?)
}

extern "C" fn help(job: *mut c_void) -> c_int {
    // SAFETY: it is the job of `run_helper`, whose thread is asleep until this helper has ended.
    let job = unsafe { &mut *job.cast::<Job>() };
    // An exec kills the caller, and then waits until the threads that the helper traces are reaped or let go.
    // SAFETY: it changes only when this helper ends.
    let _ = unsafe { sys::call(libc::SYS_prctl, [libc::PR_SET_PDEATHSIG as usize, libc::SIGKILL as usize]) };
    if job.tracee.tasks.has_ended(job.caller) {
        return 0;
    }
    let frozen = Frozen::new(&job.tracee, Some(job.caller), &mut job.room);
    job.outcome = frozen.and_then(|frozen| job.patches.apply(&frozen, frozen.threads()));
    0
}
