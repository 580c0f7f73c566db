//! Tells a function of the agent's where the program called it from, so that the program's stack can be unwound.

use slowcall_intercept::gates::Gate;

/// What a word of the stack stands for. A function saves its gate's address wherever it likes, and may sign it.
pub const REAL_WORD: Option<fn(u64) -> u64> = Some(|word| {
    const ADDRESS_BITS: u64 = (1 << 48) - 1;
    Gate::containing((word & ADDRESS_BITS) as usize).map_or(word, |gate| gate.return_address() as u64)
});

/// The body of a naked function with two integer arguments. It hands them on to `$function`, followed by a
/// [`CallerRegisters`](crate::arch::CallerRegisters).
macro_rules! jump_with_caller {
    ($function:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            // This puts the return address in its slot.
            "stp x29, x30, [sp, #-16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "add x2, sp, #8",
            "mov x3, x29",
            "bl {function}",
            "ldp x29, x30, [sp], #16",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            function = sym $function,
        )
    };
}
pub(crate) use jump_with_caller;
