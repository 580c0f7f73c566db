//! Where glibc keeps stack pointers: in a `ucontext_t` and in its record of a thread.

use core::arch::asm;
use core::ops::Range;

/// The address of the calling thread's control block.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: by the TLS ABI, the first word of the block points at the block.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, pure, readonly, preserves_flags)) };
    pointer
}

/// The calling thread's id as glibc noted it, for when no system call may be made.
pub fn noted_thread_id() -> u32 {
    const THREAD_ID_AT: usize = 0x2d0;
    // SAFETY: the field is in the control block, at an offset that has not changed since glibc 2.5.
    unsafe { read(thread_pointer() + THREAD_ID_AT) as u32 }
}

/// The stack pointer that a switch to `context` sets.
///
/// # Safety
/// `context` must be the address of a `ucontext_t`.
pub unsafe fn context_landing(context: usize) -> usize {
    let registers = context + core::mem::offset_of!(libc::ucontext_t, uc_mcontext.gregs);
    // SAFETY: the caller's promise.
    unsafe { read(registers + libc::REG_RSP as usize * size_of::<usize>()) }
}

/// The stack of a thread that `pthread_create` made, found without a call or a lock. The main thread has none.
///
/// The control block sits at the top of that stack and records its start and size, side by side, at an offset that
/// varies with the release. They are recognised as the pair that ends just above the block.
pub fn thread_stack() -> Option<Range<usize>> {
    const SEARCHED: Range<usize> = 0x400..0x800;
    const MOST_ABOVE: usize = 64 << 10;
    const LOWEST_START: usize = 64 << 10;
    let block = thread_pointer();
    SEARCHED.step_by(size_of::<usize>()).find_map(|offset| {
        // SAFETY: glibc's control block is larger than the searched range in every release.
        let (start, size) = unsafe { (read(block + offset), read(block + offset + size_of::<usize>())) };
        let above = start.checked_add(size)?.checked_sub(block)?;
        ((LOWEST_START..block).contains(&start) && (SEARCHED.end..MOST_ABOVE).contains(&above)).then_some(start..block)
    })
}

unsafe fn read(address: usize) -> usize {
    // SAFETY: each caller has shown the word to be readable.
    unsafe { (address as *const usize).read_unaligned() }
}
