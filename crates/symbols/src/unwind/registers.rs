//! What unwinding knows about one frame.

use crate::arch::stack::ADDRESS_BITS;

/// An address as a module's file gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileAddress(pub u64);

/// An address in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuntimeAddress(pub u64);

impl RuntimeAddress {
    /// The address that a saved return address stands for, which may be signed.
    pub(super) fn of_code(word: u64) -> Self {
        Self(word & ADDRESS_BITS)
    }

    pub(super) fn offset(self, bytes: i64) -> Option<Self> {
        self.0.checked_add_signed(bytes).map(Self)
    }
}

/// Where a frame's function goes on, and why it is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// A signal, a tracer or a sample stopped it before the instruction at this address.
    Interrupted(RuntimeAddress),
    /// It made a call that returns to this address.
    InCall(RuntimeAddress),
}

impl Position {
    pub(super) fn next_instruction(self) -> RuntimeAddress {
        let (Self::Interrupted(address) | Self::InCall(address)) = self;
        address
    }

    /// An address within the instruction that the frame is at. A call can be its function's last instruction, so the
    /// address that it returns to would not do.
    pub(super) fn instruction(self) -> RuntimeAddress {
        match self {
            Self::Interrupted(address) => address,
            Self::InCall(address) => RuntimeAddress(address.0.wrapping_sub(1)),
        }
    }
}

/// The registers that unwinding follows. For a frame that is in a call, they are as they will be when that returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    /// The instruction pointer.
    pub position: Position,
    /// The stack pointer.
    pub stack_pointer: RuntimeAddress,
    /// The frame pointer's register, if that is known. Code may use it for any value.
    pub frame_pointer: Option<u64>,
    /// The register that a call leaves its return address in, if the CPU has one and the frame was interrupted.
    pub link_register: Option<u64>,
}

impl Registers {
    /// Those of a frame whose callee returns to this address, as it was saved.
    pub(super) fn in_call(return_address: u64, stack_pointer: RuntimeAddress, frame_pointer: Option<u64>) -> Self {
        let position = Position::InCall(RuntimeAddress::of_code(return_address));
        Self { position, stack_pointer, frame_pointer, link_register: None }
    }
}
