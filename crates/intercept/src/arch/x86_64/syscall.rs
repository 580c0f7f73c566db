//! The system call instruction.

/// How a seccomp filter knows this calling convention.
pub const AUDIT_ARCH: u32 = 0xc000_003e;

/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn syscall(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: these are the kernel's argument registers and the ones it clobbers; the caller vouches for the rest.
    unsafe {
        core::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}
