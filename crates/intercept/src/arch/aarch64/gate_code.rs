//! The gates' machine code and their unwind rule.
//!
//! ```text
//!  0  blr x16     entered with the function's address there, and with gate + 4 in x30 already
//!  4  b stub      x30 still has this address, which is the token
//!  8  udf
//! 12  the distance from here to the gate's return address in the table
//! ```

use core::arch::naked_asm;

use crate::gate_table::{COUNT, TABLE, Table};

/// The size of a gate.
pub const SIZE: usize = 16;
/// Where in a gate its function returns.
pub const CALL_END: usize = 4;
/// The address in a gate that its [`ReturnStub`] is given.
pub const STUB_CALL_END: usize = CALL_END;
/// Where in a gate its distance is.
pub const DISTANCE_AT: usize = 12;

/// `blr x16`.
const CALL: u32 = 0xd63f_0200;
/// An undefined instruction, by which a gate is told from other code.
const MARK: u32 = 0x5c47;

/// What gates jump to when their function has returned. One program has one such type, as it has one table.
///
/// # Safety
/// `stub` must preserve every register but x30 and the flags, and have an unwind rule at every instruction.
pub unsafe trait ReturnStub {
    /// Runs with the gate's token in x30, and returns to the gate's return address.
    ///
    /// # Safety
    /// Only a gate may jump to it.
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
    // SAFETY: the caller's promise.
    address % SIZE == CALL_END && matches!(unsafe { *((address - CALL_END) as *const [u32; 4]) }, [CALL, _, MARK, _])
}

/// Where the real return address is kept, if `address` is where a function returns in a gate. `code_at` gives the bytes
/// from an address on, which may be another process's.
pub fn real_return_place<'a>(address: u64, code_at: impl Fn(u64) -> Option<&'a [u8]>) -> Option<u64> {
    let gate = address.checked_sub(CALL_END as u64).filter(|gate| gate.is_multiple_of(SIZE as u64))?;
    let words: &[[u8; 4]; 4] = code_at(gate)?.as_chunks().0.first_chunk()?;
    let [CALL, _, MARK, distance] = words.map(u32::from_le_bytes) else { return None };
    (gate + DISTANCE_AT as u64).checked_add(distance.into())
}

#[unsafe(naked)]
unsafe extern "C" fn gates<R: ReturnStub>() {
    naked_asm!(
        ".p2align 4",
        ".cfi_startproc",
        // libgcc tells frames apart by their frame address, so this empty frame claims one that no real frame has.
        ".cfi_def_cfa sp, 4",
        // The caller's sp is sp.
        ".cfi_escape 0x16, 31, 2, 0x8f,0",
        // The rule for the return address needs an address in the gate, and unwinders differ in where they keep that.
        // libgcc and debuggers restore x30, signature and all, and have no register for the pc. LLVM's libunwind has
        // one, and leaves x30 stale. It alone compares without a sign, and the mark would show if that were mended.
        ".cfi_escape 0x16, 30, 45",
        // if -1 >= 0 goto pc
        ".cfi_escape 0x09,0xff, 0x30, 0x2a, 0x28,25,0",
        // gate = x30 & 48 bits & -16
        ".cfi_escape 0x8e,0, 0x0e,0xf0,0xff,0xff,0xff,0xff,0xff,0,0, 0x1a",
        // if [gate + 8] == MARK goto found
        ".cfi_escape 0x12, 0x23,8, 0x94,4, 0x0a,{mark_low},{mark_high}, 0x29, 0x28,7,0, 0x13",
        // pc: gate = pc & -16
        ".cfi_escape 0x92,32,0, 0x09,0xf0, 0x1a",
        // found: [gate + 12 + [gate + 12]]. Data follows text, so the distance is positive.
        ".cfi_escape 0x23,12, 0x12, 0x94,4, 0x22, 0x06",
        ".set .Lslowcall_gate, 0",
        ".rept {count}",
        "blr x16",
        "b {stub}",
        ".long {mark}",
        ".long {table} + {return_address} + .Lslowcall_gate - .",
        ".set .Lslowcall_gate, .Lslowcall_gate + {size}",
        ".endr",
        ".cfi_endproc",
        stub = sym R::stub,
        size = const SIZE,
        count = const COUNT,
        table = sym TABLE,
        return_address = const Table::RETURN_ADDRESS_AT,
        mark = const MARK,
        mark_low = const MARK & 0xff,
        mark_high = const MARK >> 8,
    )
}
