//! The DWARF numbers of the registers that unwinding follows, and what calls and signals leave on the stack.

use gimli::{AArch64, Register, RegisterRule, Vendor};

pub(crate) const VENDOR: Vendor = Vendor::AArch64;

pub(crate) const STACK_POINTER: Register = AArch64::SP;
pub(crate) const FRAME_POINTER: Register = AArch64::X29;
/// The usual column of the return address, which is the link register.
pub(crate) const RETURN_ADDRESS: Register = AArch64::X30;
/// Whether a call leaves its return address in that register.
pub(crate) const HAS_LINK_REGISTER: bool = true;
/// What the unwind rules set to one while the return address is signed.
pub(crate) const SIGN_STATE: Option<Register> = Some(AArch64::RA_SIGN_STATE);
/// The bits of a saved return address that are no signature.
pub(crate) const ADDRESS_BITS: u64 = (1 << 48) - 1;

/// The size of a slot on the stack.
pub(crate) const WORD: u64 = 8;
/// The frame pointer points at its saved value, and the return address comes next.
pub(crate) const RETURN_ADDRESS_ABOVE_FRAME_POINTER: u64 = WORD;

/// How far the stack pointer is below the canonical frame address when a function is entered.
pub(crate) const DEPTH_AT_ENTRY: i64 = 0;
/// The rule for the return address when a function is entered.
pub(crate) const RETURN_ADDRESS_AT_ENTRY: Option<RegisterRule<usize>> = None;
/// How far below the canonical frame address a hook notes the caller of a function that can block.
pub(crate) const CALLER_NOTED_BELOW: Option<u64> = Some(slowcall_a64::CALLER_NOTED_BELOW);

/// `mov x8, #SYS_rt_sigreturn; svc #0`, to which a signal handler returns.
pub(crate) const SIGNAL_TRAMPOLINE: [u8; 8] = 0xd400_0001_d280_1168_u64.to_le_bytes();

// Offsets in the kernel's signal frame, which is on top of the stack when a signal handler has returned.
pub(crate) const INTERRUPTED_FRAME_POINTER_AT: u64 = 544;
pub(crate) const INTERRUPTED_LINK_REGISTER_AT: Option<u64> = Some(552);
pub(crate) const INTERRUPTED_STACK_POINTER_AT: u64 = 560;
pub(crate) const INTERRUPTED_INSTRUCTION_AT: u64 = 568;
