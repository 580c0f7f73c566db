//! A constructor whose address is chosen while its module is relocated.

/// Adds a constructor that is an IFUNC. `$resolver` is an `extern "C" fn` that gives the function to run.
macro_rules! define_constructor {
    ($resolver:path) => {
        core::arch::global_asm!(
            ".type slowcall_constructor, %gnu_indirect_function",
            ".set slowcall_constructor, {resolver}",
            ".pushsection .init_array, \"aw\"",
            ".p2align 3",
            ".quad slowcall_constructor",
            ".popsection",
            resolver = sym $resolver,
        );
    };
}
pub(crate) use define_constructor;
