//! The DWARF numbers of the registers that unwinding follows, and what calls and signals leave on the stack.

use gimli::{Register, RegisterRule, Vendor, X86_64};

pub(crate) const VENDOR: Vendor = Vendor::Default;

pub(crate) const STACK_POINTER: Register = X86_64::RSP;
pub(crate) const FRAME_POINTER: Register = X86_64::RBP;
/// The column of the return address. In an expression it stands for the instruction pointer.
pub(crate) const RETURN_ADDRESS: Register = X86_64::RA;
/// Whether a call leaves its return address in a register.
pub(crate) const HAS_LINK_REGISTER: bool = false;
/// Return addresses are never signed.
pub(crate) const SIGN_STATE: Option<Register> = None;
/// The bits of a saved return address that are no signature.
pub(crate) const ADDRESS_BITS: u64 = u64::MAX;

/// The size of a slot on the stack.
pub(crate) const WORD: u64 = 8;
/// The frame pointer points at its saved value, and the return address comes next.
pub(crate) const RETURN_ADDRESS_ABOVE_FRAME_POINTER: u64 = WORD;

/// How far the stack pointer is below the canonical frame address when a function is entered.
pub(crate) const DEPTH_AT_ENTRY: i64 = 8;
/// The rule for the return address when a function is entered.
pub(crate) const RETURN_ADDRESS_AT_ENTRY: Option<RegisterRule<usize>> = Some(RegisterRule::Offset(-DEPTH_AT_ENTRY));
/// No hook needs to note a function's caller.
pub(crate) const CALLER_NOTED_BELOW: Option<u64> = None;

/// `mov $SYS_rt_sigreturn, %rax; syscall`, to which a signal handler returns.
pub(crate) const SIGNAL_TRAMPOLINE: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

// Offsets in the kernel's `ucontext`, which is on top of the stack when a signal handler has returned.
pub(crate) const INTERRUPTED_FRAME_POINTER_AT: u64 = 120;
pub(crate) const INTERRUPTED_LINK_REGISTER_AT: Option<u64> = None;
pub(crate) const INTERRUPTED_STACK_POINTER_AT: u64 = 160;
pub(crate) const INTERRUPTED_INSTRUCTION_AT: u64 = 168;
