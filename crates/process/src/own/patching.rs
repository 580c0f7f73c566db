//! This very process's modules, and patching it while its threads run.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::ptrace::continuation;
use crate::ptrace::freeze::{Changes, Frozen};
use crate::ptrace::stopped::Stopped;
use crate::ptrace::tracee::Tracee;
use crate::sys::{self, Descriptor, Errno};
use slowcall_intercept::code::CodeWriter;
use slowcall_protocol::Command;

use super::LocalAgent;
use crate::patch::{Code, Patches};
use slowcall_control::{Agent, Image, Loaded, Object};

const HELPER_STACK: usize = 256 << 10;

/// The modules of this process, but for the agent and those that have no file.
pub fn own_image() -> Image {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a module's description, whose name is a C string, and the list from below.
        unsafe {
            let path = OsStr::from_bytes(CStr::from_ptr((*info).dlpi_name).to_bytes());
            (*found.cast::<Vec<(PathBuf, u64)>>()).push((path.into(), (*info).dlpi_addr));
        }
        0
    }
    let mut found: Vec<(PathBuf, u64)> = Vec::new();
    // SAFETY: `visit` matches what it is given.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    let load = |(path, bias): (PathBuf, u64)| {
        let (file, path) = match path.as_os_str().is_empty() {
            true => (File::open("/proc/self/exe"), fs::read_link("/proc/self/exe").ok()?),
            false if path.as_os_str().as_bytes().contains(&b'/') => (File::open(&path), path),
            false => return None,
        };
        Some(Loaded { object: Object::of(file.ok()?, &path).ok().filter(|object| !object.is_agent())?, bias })
    };
    Image(found.into_iter().filter_map(load).collect())
}

struct OwnCode(CodeWriter);

impl Code for OwnCode {
    fn read(&self, address: u64, out: &mut [u8]) -> io::Result<()> {
        // SAFETY: the agent lists only the sites of loaded modules.
        out.iter_mut().zip(address..).for_each(|(place, at)| *place = unsafe { (at as *const u8).read_volatile() });
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: it is generated code that nothing leads to yet, or a plan's edit while no other thread exists.
        unsafe { self.0.write(address as usize, bytes) }.map_err(|error| io::Error::from_raw_os_error(error.0))
    }
}

impl LocalAgent {
    /// Patches every site that is wanted and is not patched yet.
    pub fn patch(&mut self) -> io::Result<()> {
        let code = OwnCode(CodeWriter::open());
        let patches = Patches::of(&self.execute(&Command::Sites, None)?, &code, false)?;
        if patches.is_empty() {
            return Ok(());
        }
        let threads = fs::read_dir("/proc/self/task")?.count();
        with_signals_blocked(|| match threads {
            1 => patches.changes().edits.iter().try_for_each(|edit| code.write(edit.address, &edit.replacement)),
            _ => apply_from_helper(patches.changes(), threads).map_err(|error| {
                let advice = "it may be under a debugger or a sandbox, so set hooks before starting threads";
                io::Error::other(format!(
                    "the process's other threads could not be stopped with ptrace ({error}); {advice}"
                ))
            }),
        })
    }
}

fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let set_mask = |mask: u64| {
        let (mut old, how) = (0u64, libc::SIG_SETMASK as usize);
        // SAFETY: it reads `mask` and writes `old`.
        let _ =
            unsafe { sys::call(libc::SYS_rt_sigprocmask, [how, &raw const mask as usize, &raw mut old as usize, 8]) };
        old
    };
    let old = set_mask(u64::MAX);
    let result = work();
    set_mask(old);
    result
}

struct Job<'a> {
    tracee: Tracee,
    caller: u32,
    changes: Changes<'a>,
    room: Vec<Option<Stopped>>,
    /// The `errno`, or zero for success.
    outcome: AtomicI32,
}

/// A process can't trace its own threads, so a helper does, in the same memory. The caller sleeps meanwhile.
fn apply_from_helper(changes: Changes, threads: usize) -> io::Result<()> {
    extern "C" fn help(job: *mut c_void) -> c_int {
        // SAFETY: it is the job below, whose owner is asleep until this helper has ended.
        let job = unsafe { &mut *job.cast::<Job>() };
        let result = Frozen::new(&job.tracee, job.caller, &mut job.room).and_then(|frozen| frozen.apply(job.changes));
        job.outcome.store(result.err().map_or(0, |Errno(number)| number), Ordering::Release);
        0
    }
    let mut job = Job {
        tracee: Tracee {
            tasks: Descriptor::open(c"/proc/self/task", libc::O_DIRECTORY)?,
            memory: Descriptor::open(c"/proc/self/mem", libc::O_RDWR)?,
            pidfd: None,
            continuation: continuation::code().as_ptr() as u64,
        },
        caller: sys::tid(),
        changes,
        room: std::iter::repeat_with(|| None).take(2 * threads + 1024).collect(),
        outcome: AtomicI32::new(libc::ECHILD),
    };
    let mut stack = vec![0u128; HELPER_STACK / size_of::<u128>()];
    let mut attempt = |job: &mut Job| {
        // With no exit signal, the program's own `wait` and `SIGCHLD` never hear of the helper.
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::CLONE_UNTRACED;
        // SAFETY: the helper has a stack of its own, makes only raw system calls, and has ended when `clone` returns.
        unsafe {
            match libc::clone(help, stack.as_mut_ptr_range().end.cast(), flags, std::ptr::from_mut(job).cast()) {
                -1 => return Err(io::Error::last_os_error()),
                helper => libc::waitpid(helper, std::ptr::null_mut(), libc::__WALL),
            };
        }
        Some(job.outcome.load(Ordering::Acquire))
            .filter(|&number| number != 0)
            .map_or(Ok(()), |number| Err(Errno(number).into()))
    };
    match attempt(&mut job) {
        // Yama lets a child trace its parent only if the parent names it, or an ancestor of it.
        // SAFETY: it changes only who may trace this process, and is undone at once.
        Err(error) if error.raw_os_error() == Some(libc::EPERM) => unsafe {
            libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(sys::pid()));
            let result = attempt(&mut job);
            libc::prctl(libc::PR_SET_PTRACER, 0 as libc::c_ulong);
            result
        },
        result => result,
    }
}
