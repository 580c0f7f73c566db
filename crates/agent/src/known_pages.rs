//! Remembers which pages were found readable, since asking the kernel costs ten times the rest of a hook.
//!
//! That is sound only while the agent sees every change to the address space. So the C library's functions that make
//! one are wrapped, and the controller turns the memory on only once it has shown that no other module has a system
//! call instruction. Mappings of files are never remembered, as any process can truncate those.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use libc::{
    SYS_brk, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_pkey_mprotect, SYS_shmdt, c_long,
};
use slowcall_intercept::stubs::Entry;
use slowcall_intercept::sys::{self, PAGE};

use crate::process;
use crate::thread::Thread;

/// The system call behind each of [`slowcall_protocol::REMAPPERS`]. The last takes it as its first argument.
const NUMBERS: [c_long; 9] =
    [SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_brk, SYS_shmdt, SYS_madvise, SYS_pkey_mprotect, ANY];
const WRAPPERS: [Wrapper; 9] =
    [wrap::<0>, wrap::<1>, wrap::<2>, wrap::<3>, wrap::<4>, wrap::<5>, wrap::<6>, wrap::<7>, wrap::<8>];
const ANY: c_long = -1;
pub const PAGE_BITS: u32 = 36;
pub const PAGE_COUNT: usize = 1024;
const ONE_CHANGE: u64 = 1 << PAGE_BITS;

type Wrapper = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// The changes that have ended, in units of [`ONE_CHANGE`], plus those under way.
pub static CHANGES: AtomicU64 = AtomicU64::new(ONE_CHANGE);
/// A page's number, plus [`CHANGES`] from before it was found readable. Only a miss writes here.
pub static PAGES: [AtomicU64; PAGE_COUNT] = [const { AtomicU64::new(0) }; PAGE_COUNT];
static BODIES: [AtomicUsize; 9] = [const { AtomicUsize::new(0) }; 9];
/// Ranges that have held a file. They only ever grow.
static FILES: [[AtomicUsize; 2]; 64] = [const { [AtomicUsize::new(usize::MAX), AtomicUsize::new(0)] }; 64];
static FILES_USED: AtomicUsize = AtomicUsize::new(0);

pub fn switch(is_on: bool) {
    IS_ON.store(is_on, SeqCst);
    forget();
}

pub fn forget() {
    CHANGES.fetch_add(ONE_CHANGE, SeqCst);
}

#[inline(always)]
pub fn is_readable(address: usize) -> bool {
    let (changes, page) = (CHANGES.load(Acquire), (address / PAGE) as u64);
    let entry = (changes % ONE_CHANGE == 0 && page < ONE_CHANGE).then_some(changes | page);
    let place = &PAGES[page as usize % PAGES.len()];
    entry == Some(place.load(Relaxed)) || ask_kernel(address, place, entry)
}

#[inline(never)]
fn ask_kernel(address: usize, place: &AtomicU64, entry: Option<u64>) -> bool {
    let is_readable = sys::is_readable(address);
    if let Some(entry) = entry.filter(|_| is_readable && IS_ON.load(Acquire) && !has_held_file(address)) {
        place.store(entry, Relaxed);
    }
    is_readable
}

fn has_held_file(address: usize) -> bool {
    let mut files = FILES.iter().take(FILES_USED.load(Acquire));
    files.any(|[start, end]| (start.load(Acquire)..end.load(Acquire)).contains(&address))
}

pub fn exclude(range: Range<usize>) {
    let covers = |[start, end]: &[AtomicUsize; 2]| start.load(Acquire) <= range.start && range.end <= end.load(Acquire);
    if !FILES.iter().any(covers) {
        let [start, end] = &FILES[FILES_USED.fetch_add(1, SeqCst).min(FILES.len() - 1)];
        start.fetch_min(range.start, SeqCst);
        end.fetch_max(range.end.saturating_add(PAGE - 1) & !(PAGE - 1), SeqCst);
    }
}

/// Sends a call of the remapper with this index through its wrapper, if it can make a page unreadable.
pub fn intercept(index: usize, entry: &mut Entry) {
    let (Some(&number), Some(&wrapper), Some(body)) = (NUMBERS.get(index), WRAPPERS.get(index), BODIES.get(index))
    else {
        return;
    };
    let arguments = &entry.registers.arguments;
    let (number, arguments) =
        if number == ANY { (arguments[0] as c_long, &arguments[1..]) } else { (number, &arguments[..]) };
    let is_harmless = match number {
        libc::SYS_mmap => arguments[3] as i32 & (libc::MAP_ANONYMOUS | libc::MAP_FIXED) == libc::MAP_ANONYMOUS,
        libc::SYS_mprotect => arguments[2] as i32 & libc::PROT_READ != 0,
        libc::SYS_madvise => (libc::MADV_NORMAL..=libc::MADV_FREE).contains(&(arguments[2] as i32)),
        _ => !NUMBERS.contains(&number),
    };
    if !is_harmless {
        body.store(core::mem::replace(&mut entry.value_then_code, wrapper as usize), Release);
    }
}

/// Whether a call that is not harmless may leave an unreadable page within some thread's stack.
fn may_make_guard(number: c_long, pages: &Range<usize>, third: usize) -> bool {
    const MADV_GUARD_INSTALL: i32 = 102;
    match number {
        libc::SYS_mprotect | libc::SYS_pkey_mprotect => true,
        libc::SYS_mmap => third as i32 & libc::PROT_READ == 0,
        libc::SYS_madvise => third as i32 == MADV_GUARD_INSTALL,
        libc::SYS_munmap => Thread::current().stack().range().contains(&pages.start),
        _ => false,
    }
}

/// Whether the remapper with this index is `syscall`, which can make any system call.
pub fn is_any_call(index: usize) -> bool {
    NUMBERS.get(index) == Some(&ANY)
}

/// # Safety
/// Only [`intercept`] may lead to it.
unsafe extern "C" fn wrap<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
) -> usize {
    // SAFETY: `intercept` stored the body of a function that takes at most seven integers.
    let body = unsafe { core::mem::transmute::<usize, Wrapper>(BODIES[INDEX].load(Acquire)) };
    let (number, [address, len, third, flags]) =
        if NUMBERS[INDEX] == ANY { (a as c_long, [b, c, d, e]) } else { (NUMBERS[INDEX], [a, b, c, d]) };
    let pages = address..address.saturating_add(len);
    let note_guard = || {
        if may_make_guard(number, &pages, third) {
            Thread::current().stack().note_guard(&pages);
            process::advance_epoch();
        }
    };
    CHANGES.fetch_add(1, SeqCst);
    note_guard();
    // SAFETY: it is the call that the program made.
    let result = unsafe { body(a, b, c, d, e, f, g) };
    // Another thread may have checked its stack meanwhile.
    note_guard();
    match number {
        _ if result == usize::MAX => {}
        libc::SYS_mmap if flags as i32 & libc::MAP_ANONYMOUS == 0 => exclude(result..result.saturating_add(len)),
        libc::SYS_mremap if has_held_file(address) => exclude(result..result.saturating_add(third)),
        // With a protection key, a thread can change what it may read without a system call.
        libc::SYS_pkey_mprotect => exclude(0..usize::MAX),
        _ => {}
    }
    CHANGES.fetch_add(ONE_CHANGE - 1, SeqCst);
    result
}
