//! Wraps the C library's functions that change the address space, to keep what is known of readable pages true.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

use libc::{
    SYS_brk, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_pkey_mprotect, SYS_shmdt, c_long,
};
use slowcall_intercept::stubs::Entry;

use crate::os::known_pages::{self, exclude, has_held_file};
use crate::os::process;
use crate::state::thread::Thread;

/// The system call behind each of [`slowcall_protocol::REMAPPERS`]. The last takes it as its first argument.
const NUMBERS: [c_long; 9] =
    [SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_brk, SYS_shmdt, SYS_madvise, SYS_pkey_mprotect, ANY];
const WRAPPERS: [Wrapper; 9] =
    [wrap::<0>, wrap::<1>, wrap::<2>, wrap::<3>, wrap::<4>, wrap::<5>, wrap::<6>, wrap::<7>, wrap::<8>];
const ANY: c_long = -1;

type Wrapper = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;

/// The code of each remapper, as it runs unhooked.
static BODIES: [AtomicUsize; 9] = [const { AtomicUsize::new(0) }; 9];

/// Sends a call of the remapper with this index through its wrapper, if it can make a page unreadable.
pub fn intercept(index: usize, entry: &mut Entry) {
    let (Some(&number), Some(&wrapper), Some(body)) = (NUMBERS.get(index), WRAPPERS.get(index), BODIES.get(index))
    else {
        return;
    };
    let arguments = &entry.registers.arguments;
    let (number, arguments) =
        if number == ANY { (arguments[0] as c_long, &arguments[1..]) } else { (number, &arguments[..]) };
    if !is_harmless(number, arguments[2], arguments[3]) {
        body.store(core::mem::replace(&mut entry.value_then_code, wrapper as usize), Release);
    }
}

/// Whether a system call with this third and fourth argument leaves every readable page so, and maps no file.
fn is_harmless(number: c_long, third: usize, fourth: usize) -> bool {
    match number {
        libc::SYS_mmap => fourth as i32 & (libc::MAP_ANONYMOUS | libc::MAP_FIXED) == libc::MAP_ANONYMOUS,
        libc::SYS_mprotect => third as i32 & libc::PROT_READ != 0,
        libc::SYS_madvise => (libc::MADV_NORMAL..=libc::MADV_FREE).contains(&(third as i32)),
        _ => !NUMBERS.contains(&number),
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
    known_pages::begin_change();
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
    known_pages::end_change();
    result
}

#[cfg(test)]
mod tests {
    use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, PROT_NONE, PROT_READ};

    use super::{is_harmless, may_make_guard};

    #[test]
    fn new_anonymous_memory_is_harmless() {
        assert!(is_harmless(libc::SYS_mmap, PROT_NONE as usize, (MAP_PRIVATE | MAP_ANONYMOUS) as usize));
    }

    #[test]
    fn a_fixed_mapping_or_a_file_is_not_harmless() {
        assert!(!is_harmless(libc::SYS_mmap, PROT_READ as usize, (MAP_FIXED | MAP_ANONYMOUS) as usize));
        assert!(!is_harmless(libc::SYS_mmap, PROT_READ as usize, MAP_PRIVATE as usize));
    }

    #[test]
    fn a_protection_is_harmless_only_if_it_allows_reading() {
        assert!(is_harmless(libc::SYS_mprotect, PROT_READ as usize, 0));
        assert!(!is_harmless(libc::SYS_mprotect, PROT_NONE as usize, 0));
    }

    #[test]
    fn unmapping_other_memory_makes_no_guard() {
        assert!(!may_make_guard(libc::SYS_munmap, &(0x1000..0x2000), 0));
    }
}
