//! The gates' machine code and their unwind rule.
//!
//! ```text
//!  0  call [rsp-16]          entered with the slot popped and the function's address just below it
//!  4  push [return address]  back in the slot
//! 10  call stub              the stack holds gate + 15, then the slot
//! 15  ret
//! ```

use core::arch::naked_asm;

use crate::gate_table::{COUNT, TABLE, Table};

/// The size of a gate.
pub const SIZE: usize = 16;
/// Where in a gate its function returns.
pub const CALL_END: usize = 4;
/// Where in a gate its [`ReturnStub`] returns.
pub const STUB_CALL_END: usize = 15;

/// A gate's `call`, and the opcode of its `push`.
const GATE_START: [u8; 6] = *b"\xff\x54\x24\xf0\xff\x35";

/// What gates call when their function has returned. One program has one such type, as it has one table.
///
/// # Safety
/// `stub` must preserve every register and the flags, and have an unwind rule at every instruction.
pub unsafe trait ReturnStub {
    /// Runs with its own return address at the top of the stack, and the function's real one above that.
    ///
    /// # Safety
    /// Only a gate may call it.
    unsafe extern "C" fn stub();
}

/// The address of gate zero.
#[inline(always)]
pub fn first_gate<R: ReturnStub>() -> usize {
    (gates::<R> as *const () as usize).next_multiple_of(SIZE)
}

/// Whether `address` is where a function returns in a gate of any copy of this crate. Two gates in a row would claim
/// one frame address, and an exception would abort on them.
///
/// # Safety
/// The 16 aligned bytes around `address` must be readable.
pub unsafe fn is_gate_return(address: usize) -> bool {
    // SAFETY: the caller's promise; the six bytes are within those 16.
    address % SIZE == CALL_END && unsafe { *((address - CALL_END) as *const [u8; 6]) } == GATE_START
}

/// Where the real return address is kept, if `address` is where a function returns in a gate. `code_at` gives the bytes
/// from an address on, which may be another process's.
pub fn real_return_place<'a>(address: u64, code_at: impl Fn(u64) -> Option<&'a [u8]>) -> Option<u64> {
    let gate = address.checked_sub(CALL_END as u64).filter(|gate| gate.is_multiple_of(SIZE as u64))?;
    let displacement = code_at(gate)?.strip_prefix(&GATE_START)?.first_chunk()?;
    let after_push = gate + (GATE_START.len() + displacement.len()) as u64;
    after_push.checked_add_signed(i32::from_le_bytes(*displacement).into())
}

#[unsafe(naked)]
unsafe extern "C" fn gates<R: ReturnStub>() {
    naked_asm!(
        ".p2align 4",
        ".cfi_startproc",
        // libgcc tells frames apart by their frame address, so this empty frame claims one that no real frame has.
        // There is no personality routine: LLVM's libunwind would abort on one here.
        ".cfi_def_cfa rsp, 4",
        // The caller's rsp is rsp + ((pc & 15) >= 10) * 8.
        ".cfi_escape 0x16, 7, 11, 0x77,0, 0x80,0, 0x3f,0x1a, 0x3a,0x2a, 0x33,0x24, 0x22",
        // The return address is the word that this gate's `push` names. Data follows text, so its offset is positive.
        ".cfi_escape 0x16, 16, 14, 0x80,0, 0x09,0xf0, 0x1a, 0x23,6, 0x12, 0x94,4, 0x22, 0x23,4, 0x06",
        ".set .Lslowcall_gate, 0",
        ".rept {count}",
        "call qword ptr [rsp - 16]",
        "push qword ptr [rip + {table} + {return_address} + .Lslowcall_gate]",
        "call {stub}",
        "ret",
        ".set .Lslowcall_gate, .Lslowcall_gate + {size}",
        ".endr",
        ".cfi_endproc",
        stub = sym R::stub,
        size = const SIZE,
        count = const COUNT,
        table = sym TABLE,
        return_address = const Table::RETURN_ADDRESS_AT,
    )
}
