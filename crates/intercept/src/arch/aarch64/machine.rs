//! The settings of a CPU or a thread under which hooks can't work.

use core::arch::asm;

use super::syscall::syscall;

/// Why this process can't be hooked, or one that starts on the same kernel.
pub fn refusal() -> Option<&'static str> {
    if has_guarded_control_stack() {
        Some("it has a guarded control stack (GCS), which hooks have not been tried with; turn that off")
    } else if !signatures_lie_above_48_bits() {
        Some("this kernel has pointer authentication and addresses of under 48 bits, which hooks don't support")
    } else {
        None
    }
}

/// Whether these tunables of glibc ask for a guarded control stack.
pub fn is_shadow_stack_asked_for(tunables: &[u8]) -> bool {
    let mut settings = tunables.split(|&byte| byte == b':');
    settings.any(|setting| setting.strip_prefix(b"glibc.cpu.aarch64_gcs=").is_some_and(|policy| policy != b"0"))
}

fn has_guarded_control_stack() -> bool {
    const PR_GET_SHADOW_STACK_STATUS: usize = 74;
    let mut status = 0usize;
    // SAFETY: it writes only `status`.
    let result = unsafe {
        syscall(libc::SYS_prctl as usize, [PR_GET_SHADOW_STACK_STATUS, &raw mut status as usize, 0, 0, 0, 0])
    };
    result == 0 && status & 1 != 0
}

/// The gates' unwind rule strips a signature with a mask of 48 bits.
fn signatures_lie_above_48_bits() -> bool {
    const HIGHEST: usize = (1 << 48) - 1;
    let stripped: usize;
    // SAFETY: `xpaclri` changes only the link register, and does nothing on a CPU without pointer authentication.
    unsafe { asm!("hint #7", inout("x30") HIGHEST => stripped, options(nomem, nostack, preserves_flags)) };
    stripped == HIGHEST
}

#[cfg(test)]
mod tests {
    use super::is_shadow_stack_asked_for;

    #[test]
    fn only_a_policy_other_than_zero_asks_for_a_guarded_control_stack() {
        let tunables = ["", "glibc.cpu.aarch64_gcs=0", "glibc.malloc.check=1:glibc.cpu.aarch64_gcs=1"];
        assert_eq!(tunables.map(|text| is_shadow_stack_asked_for(text.as_bytes())), [false, false, true]);
    }
}
