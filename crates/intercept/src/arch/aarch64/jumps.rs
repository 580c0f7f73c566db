//! Where glibc keeps stack pointers: in a `ucontext_t` and in its record of a thread.
//!
//! That record ends at the thread pointer, and its size varies with the release.

use core::arch::asm;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Zero until it is known.
static RECORD_SIZE: AtomicUsize = AtomicUsize::new(0);

/// The address of the calling thread's control block.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: it reads a register that every thread has.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, pure, preserves_flags)) };
    pointer
}

/// Learns the size of a thread's record.
///
/// # Safety
/// `record` must be what glibc's `pthread_self` gives on the calling thread.
pub unsafe fn note_own_record(record: usize) {
    RECORD_SIZE.store(thread_pointer().wrapping_sub(record), Release);
}

/// The calling thread's id as glibc noted it, for when no system call may be made.
pub fn noted_thread_id() -> u32 {
    const THREAD_ID_AT: usize = 0xd0;
    match RECORD_SIZE.load(Acquire) {
        0 => 0,
        // SAFETY: the field is in the record, at an offset that has not changed since the port was made.
        size => unsafe { read(thread_pointer() - size + THREAD_ID_AT) as u32 },
    }
}

/// The stack pointer that a switch to `context` sets.
///
/// # Safety
/// `context` must be the address of a `ucontext_t`.
pub unsafe fn context_landing(context: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { read(context + core::mem::offset_of!(libc::ucontext_t, uc_mcontext.sp)) }
}

/// The stack of a thread that `pthread_create` made, found without a call or a lock. The main thread has none.
///
/// The record sits at the top of that stack, under static TLS, and has the stack's start and size side by side. They
/// are recognised as the pair that ends just above the record.
pub fn thread_stack() -> Option<Range<usize>> {
    const SEARCHED: usize = 0x400;
    const MOST_ABOVE: usize = 64 << 20;
    const LEAST_BELOW: usize = 8 << 10;
    const LOWEST_START: usize = 64 << 10;
    let end = thread_pointer();
    (end - SEARCHED..end - size_of::<usize>()).step_by(size_of::<usize>()).find_map(|field| {
        // SAFETY: glibc's record is larger than the searched range in every release.
        let (start, size) = unsafe { (read(field), read(field + size_of::<usize>())) };
        let above = start.checked_add(size)?.checked_sub(end)?;
        let is_stack = (LOWEST_START..end.saturating_sub(LEAST_BELOW)).contains(&start) && above < MOST_ABOVE;
        is_stack.then_some(start..end - RECORD_SIZE.load(Acquire))
    })
}

unsafe fn read(address: usize) -> usize {
    // SAFETY: each caller has shown the word to be readable.
    unsafe { (address as *const usize).read_unaligned() }
}
