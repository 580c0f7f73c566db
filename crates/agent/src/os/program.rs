//! What the agent learns about the program at start-up, while it can still call the C library.

use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use libc::Elf64_Phdr;
use slowcall_intercept::{jumps, sys};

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

/// Learns it all. `first_argument` is the program's name.
///
/// # Safety
/// Nothing may be hooked yet, and `first_argument` must be a C string that lasts.
pub unsafe fn learn(first_argument: *const c_char) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: these two functions only read the thread and the auxiliary vector. The system call writes only `limit`.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        ERRNO_OFFSET.store((errno as usize).wrapping_sub(jumps::thread_pointer()), Release);
        PROGRAM_HEADERS[0].store(libc::getauxval(libc::AT_PHDR) as usize, Release);
        PROGRAM_HEADERS[1].store(libc::getauxval(libc::AT_PHNUM) as usize, Release);
        VDSO.store(libc::getauxval(libc::AT_SYSINFO_EHDR) as usize, Release);
        if libc::getauxval(libc::AT_BASE) == 0 {
            LOADED_PROGRAM.store(first_argument as usize, Release);
        }
        *errno = before;
        let _ = sys::call(libc::SYS_prlimit64, [0, libc::RLIMIT_STACK as usize, 0, &raw mut limit as usize]);
    }
    STACK_LIMIT.store((limit.rlim_cur as usize).min(LARGEST_STACK), Release);
    HAS_STARTED.store(true, Release);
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
