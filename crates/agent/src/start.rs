//! The agent's constructor, which runs before any other, and what it learns about the process.

use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use libc::Elf64_Phdr;
use slowcall_intercept::jumps;
use slowcall_intercept::sys::{self, Descriptor};
use slowcall_protocol::Contact;

use crate::x86_64::fast;
use crate::{link_map, process, supervisor};

/// An unlimited stack is taken to be this large.
const LARGEST_STACK: usize = 1 << 30;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static STACK_LIMIT: AtomicUsize = AtomicUsize::new(0);
static ERRNO_OFFSET: AtomicUsize = AtomicUsize::new(0);
static PROGRAM_HEADERS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static VDSO: AtomicUsize = AtomicUsize::new(0);
/// The program's path if the loader was run as a program itself, or zero.
static LOADED_PROGRAM: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    static __libc_stack_end: usize;
}

/// The constructor. A second call does nothing.
///
/// # Safety
/// Only the loader may call it.
pub unsafe extern "C" fn start(_: c_int, arguments: *const *const c_char, environment: *mut *const c_char) {
    static WAS_CALLED: AtomicBool = AtomicBool::new(false);
    if WAS_CALLED.swap(true, Release) {
        return;
    }
    // SAFETY: the loader passes the program's own arguments and environment. It has no other thread if the agent was
    // preloaded. The entries that ask for that outlast start-up only where the loader ignores them as insecure.
    let contact = unsafe { (libc::getauxval(libc::AT_SECURE) == 0).then(|| take_contact(environment)).flatten() };
    if process::start().is_err() {
        return;
    }
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: nothing is hooked yet, so these two functions can still be called; the system call writes only `limit`.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        ERRNO_OFFSET.store((errno as usize).wrapping_sub(jumps::thread_pointer()), Release);
        PROGRAM_HEADERS[0].store(libc::getauxval(libc::AT_PHDR) as usize, Release);
        PROGRAM_HEADERS[1].store(libc::getauxval(libc::AT_PHNUM) as usize, Release);
        VDSO.store(libc::getauxval(libc::AT_SYSINFO_EHDR) as usize, Release);
        if libc::getauxval(libc::AT_BASE) == 0 {
            LOADED_PROGRAM.store(*arguments as usize, Release);
        }
        *errno = before;
        let _ = sys::call(libc::SYS_prlimit64, [0, libc::RLIMIT_STACK as usize, 0, &raw mut limit as usize]);
    }
    STACK_LIMIT.store((limit.rlim_cur as usize).min(LARGEST_STACK), Release);
    fast::start();
    HAS_STARTED.store(true, Release);
    supervisor::set_contact(contact.unwrap_or_default(), 0);
    supervisor::report_modules();
    // SAFETY: the loader is running a constructor, so it holds its lock or has no other thread.
    if let Some(map) = unsafe { link_map::all() }.find(|map| map.is_agent()) {
        // The name that it had is that of a closed descriptor, which a debugger would look for among its own.
        map.rename(if contact.is_some() { supervisor::agent_path() } else { c"slowcall-agent".as_ptr() });
    }
}

/// Removes the two entries that brought the agent here, and closes the descriptor that it was loaded from.
///
/// # Safety
/// `environment` must be null or the process's own, and no other thread may be using it.
unsafe fn take_contact(environment: *mut *const c_char) -> Option<Contact> {
    if environment.is_null() {
        return None;
    }
    // SAFETY: the caller's promise: the list ends with a null, and each entry is a C string.
    unsafe {
        let count = (0..).take_while(|&index| !(*environment.add(index)).is_null()).count();
        let added = environment.add(count.checked_sub(2)?);
        let (descriptor, contact) = Contact::from_environment(CStr::from_ptr(*added.add(1)).to_bytes())?;
        // Some programs find the auxiliary vector past the list's end, so the spare words become an entry of it.
        added.write(core::ptr::null());
        added.add(1).write(libc::AT_IGNORE as *const c_char);
        drop(Descriptor::own(descriptor));
        Some(contact)
    }
}

pub fn has_started() -> bool {
    HAS_STARTED.load(Acquire)
}

pub fn main_stack() -> Range<usize> {
    // SAFETY: the loader sets it once, before any constructor runs.
    let end = unsafe { __libc_stack_end };
    end.saturating_sub(STACK_LIMIT.load(Acquire))..end
}

/// Where the calling thread's `errno` is.
pub fn errno_address() -> *mut c_int {
    jumps::thread_pointer().wrapping_add(ERRNO_OFFSET.load(Acquire)) as *mut c_int
}

pub fn errno() -> c_int {
    // SAFETY: `errno` is in static TLS, at the same offset in every thread.
    unsafe { *errno_address() }
}

pub fn program_headers() -> &'static [Elf64_Phdr] {
    let [address, count] = PROGRAM_HEADERS.each_ref().map(|word| word.load(Acquire));
    // SAFETY: the kernel passed them, and they stay mapped.
    unsafe { core::slice::from_raw_parts(address as *const Elf64_Phdr, count) }
}

pub fn vdso() -> usize {
    VDSO.load(Acquire)
}

/// A path that opens the program's file.
pub fn program_path() -> &'static CStr {
    match LOADED_PROGRAM.load(Acquire) {
        0 => c"/proc/self/exe",
        // SAFETY: it is the program's first argument.
        path => unsafe { CStr::from_ptr(path as *const c_char) },
    }
}
