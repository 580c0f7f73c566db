//! The memory for cells, and the one unwind rule that covers them all. See [`slowcall_protocol::plan::Cell`].
//!
//! It is part of the agent's own zeroed data, since unwinders look for rules only in modules. A cell's frame takes no
//! stack, and "returns" to the instruction that it is a copy of. As it is marked as a signal frame, the unwinder takes
//! that address as it stands, and applies the hooked function's own rules and exception tables there.

use core::ops::Range;

use slowcall_intercept::sys::LARGEST_PAGE;
use slowcall_protocol::plan::Cell;

const COUNT: usize = 1 << 15;

core::arch::global_asm!(
    ".pushsection .bss.slowcall_cells, \"aw\", @nobits",
    ".balign {page}",
    ".globl slowcall_cells",
    ".hidden slowcall_cells",
    "slowcall_cells:",
    ".cfi_startproc",
    ".cfi_signal_frame",
    // x30 is the hooked function's own return address, so this frame's goes in the column of the pc.
    ".cfi_return_column 32",
    // libgcc tells frames apart by their frame address, so this empty frame claims one that no real frame has.
    ".cfi_def_cfa sp, 8",
    // The caller's sp is sp.
    ".cfi_escape 0x16, 31, 2, 0x8f,0",
    // The return address is x16 + [x16 + distance].
    ".cfi_escape 0x16, 32, 6, 0x80,0, 0x80,{distance}, 0x06, 0x22",
    ".zero {size}",
    ".cfi_endproc",
    ".popsection",
    page = const LARGEST_PAGE,
    distance = const Cell::DISTANCE_AT,
    size = const COUNT * Cell::SIZE,
);

unsafe extern "C" {
    static slowcall_cells: u8;
}

/// The pages. They are not executable until they have been mapped afresh.
pub fn pages() -> Range<usize> {
    let start = &raw const slowcall_cells as usize;
    start..start + COUNT * Cell::SIZE
}
