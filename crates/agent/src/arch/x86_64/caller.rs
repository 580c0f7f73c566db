//! Tells a function of the agent's where the program called it from, so that the program's stack can be unwound.

/// The registers that unwinding starts from, as a function found them on entry.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CallerRegisters {
    /// The address of the word that holds the return address.
    pub return_slot: usize,
    pub frame_pointer: usize,
}

/// The body of a naked function with two integer arguments. It hands them on to `$function`, followed by a [`CallerRegisters`].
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
