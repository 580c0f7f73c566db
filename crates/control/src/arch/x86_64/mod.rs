//! Instruction bytes and function names that are particular to x86-64.

/// The `syscall` instruction.
pub(crate) const SYSTEM_CALL: &[u8] = &[0x0f, 0x05];

/// Prefixes of the names of retpoline thunks, which rewrite their return address.
pub(crate) const THUNKS: &[&str] =
    &["__x86_indirect_thunk", "__x86_return_thunk", "__llvm_retpoline", "__llvm_external_retpoline"];

/// Prefixes that libunwind gives to the names of its functions.
pub(crate) const LIBUNWIND_FUNCTIONS: &[&str] = &["_Ux86_64_", "_ULx86_64_"];
