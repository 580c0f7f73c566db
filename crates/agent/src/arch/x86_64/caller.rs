//! Tells a function of the agent's where the program called it from, so that the program's stack can be unwound.

/// A gate's address is only ever in a return slot.
pub const REAL_WORD: Option<fn(u64) -> u64> = None;

/// The body of a naked function with two integer arguments. It hands them on to `$function`, followed by a
/// [`CallerRegisters`](crate::arch::CallerRegisters).
macro_rules! jump_with_caller {
    ($function:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov rdx, rsp",
            "mov rcx, rbp",
            "jmp {function}",
            ".cfi_endproc",
            function = sym $function,
        )
    };
}
pub(crate) use jump_with_caller;
