//! The memory for cells, and the one unwind rule that covers them all. See [`slowcall_protocol::plan::Cell`].
//!
//! It is part of the agent's own zeroed data, since unwinders look for rules only in modules. A cell's frame takes no
//! stack, and "returns" to the instruction that it is a copy of. As it is marked as a signal frame, the unwinder takes
//! that address as it stands, and applies the hooked function's own rules and exception tables there.

use core::ops::Range;

use slowcall_protocol::plan::Cell;

const COUNT: usize = 1 << 15;

const _: () = assert!(Cell::DISTANCE_AT == Cell::SIZE - 8);

core::arch::global_asm!(
    ".pushsection .bss.slowcall_cells, \"aw\", @nobits",
    ".p2align 12",
    ".globl slowcall_cells",
    ".hidden slowcall_cells",
    "slowcall_cells:",
    ".cfi_startproc",
    ".cfi_signal_frame",
    // libgcc tells frames apart by their frame address, so this empty frame claims one that no real frame has.
    ".cfi_def_cfa rsp, 4",
    // The caller's rsp is rsp.
    ".cfi_escape 0x16, 7, 2, 0x77,0",
    // The return address is (pc + [(pc | last) - 7]) * ((pc & last) < detour). Zero ends the unwinding.
    ".cfi_escape 0x16, 16, 20, 0x80,0, 0x80,0, 0x08,{last}, 0x21, 0x37, 0x1c, 0x06, 0x22, \
     0x80,0, 0x08,{last}, 0x1a, 0x08,{detour}, 0x2d, 0x1e",
    ".zero {size}",
    ".cfi_endproc",
    ".popsection",
    last = const Cell::SIZE - 1,
    detour = const Cell::DETOUR_AT,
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
