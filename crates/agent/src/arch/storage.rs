//! The room for the thread's state, which each CPU's `tls` finds.

/// Makes room in each thread for a `$type`, which starts as `$first_word` and then zeros.
macro_rules! define_thread_storage {
    ($type:ty, $first_word:expr) => {
        core::arch::global_asm!(
            ".pushsection .tdata, \"awT\", @progbits",
            ".p2align 4",
            ".globl slowcall_thread",
            ".hidden slowcall_thread",
            ".type slowcall_thread, @object",
            "slowcall_thread:",
            ".quad {first}",
            ".zero {size} - 8",
            ".size slowcall_thread, {size}",
            ".popsection",
            first = const $first_word,
            size = const size_of::<$type>(),
        );
    };
}
pub(crate) use define_thread_storage;
