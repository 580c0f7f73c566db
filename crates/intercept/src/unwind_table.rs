//! Asking a loaded module's `.eh_frame_hdr` whether an address has an unwind entry.

/// Version 1, with a 32-bit pointer to `.eh_frame`, a 32-bit count and entries relative to the header: what every
/// linker writes.
const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// Whether the table at `header` has an entry that covers `address`. A table in an unusual encoding covers nothing.
///
/// # Safety
/// `header` must be the `PT_GNU_EH_FRAME` segment of a module that stays loaded during the call.
pub unsafe fn covers(header: usize, address: usize) -> bool {
    // SAFETY: every address read below is in the table, or in an entry that the table points at.
    let read = |at: usize| unsafe { (at as *const i32).read_unaligned() };
    let relative = |base: usize, at: usize| base.wrapping_add_signed(read(at) as isize);
    if read(header).to_le_bytes() != USUAL_HEADER {
        return false;
    }
    let row = |index: usize| header + 12 + 8 * index;
    let mut low = 0;
    let mut high = read(header + 8) as u32 as usize;
    while low < high {
        let middle = low.midpoint(high);
        if relative(header, row(middle)) <= address {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    let Some(row) = low.checked_sub(1).map(row) else { return false };
    let start = relative(header, row);
    let entry = relative(header, row + 4);
    // After its length and parent, an entry has its start and its size: in 32 bits each, or in 64 for the large model.
    let is_narrow = relative(entry + 8, entry + 8) == start && read(entry + 12) > 0;
    address - start < read(entry + if is_narrow { 12 } else { 16 }) as u32 as usize
}
