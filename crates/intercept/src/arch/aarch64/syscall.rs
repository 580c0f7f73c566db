//! The system call instruction.

/// How a seccomp filter knows this calling convention.
pub const AUDIT_ARCH: u32 = 0xc000_00b7;

/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn syscall(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: these are the kernel's argument registers, and it changes only the first. The caller vouches for the rest.
    unsafe {
        core::arch::asm!(
            "svc #0",
            inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f, in("x8") number,
            options(nostack),
        );
    }
    result
}
