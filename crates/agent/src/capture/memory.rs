//! Reads through pointers that may be bad. Faults are never caught, as the program may have blocked their signal.

use core::ops::Range;

use slowcall_intercept::sys::{self, PAGE};
use slowcall_protocol::recording_options;

use crate::os::known_pages;
use crate::state::writers::WriteContext;

/// The program's memory, for the length of one capture.
pub struct Memory {
    /// The part of the stack that is in use, which needs no check.
    stack: Range<usize>,
    /// The pages that were last found readable, the latest first. A key often retraces a description's pointers.
    pages: [usize; 4],
    may_probe: bool,
}

impl Memory {
    /// `slot` is an address in the caller's frame.
    #[inline(always)]
    pub fn new(context: &WriteContext, slot: usize) -> Self {
        Self {
            stack: slot..context.thread.stack().readable_end(slot),
            pages: [slot / PAGE; 4],
            may_probe: !context.recording.has(recording_options::NO_SYSCALLS),
        }
    }

    /// The rest of the stack from the slot up, as far as it is known.
    pub fn stack(&self) -> Range<usize> {
        self.stack.clone()
    }

    /// How far a part of [`Memory::stack`] can be read, by the kernel's word where that can be had. A program may have
    /// made a guard page without the C library, which a long copy would be the first to find.
    pub fn confirmed_end(&self, part: Range<usize>) -> usize {
        if !self.knows_bad_addresses() {
            return part.end;
        }
        let mut later_pages = ((self.stack.start + 1).next_multiple_of(PAGE)..part.end).step_by(PAGE);
        later_pages.find(|&page| !sys::is_readable(page)).map_or(part.end, |guard| guard.max(part.start))
    }

    /// Whether an address that [`Memory::readable_from`] refuses is known to be bad.
    pub fn knows_bad_addresses(&self) -> bool {
        self.may_probe && sys::can_test_pages()
    }

    /// How many bytes can be read from `address` without another check. Zero if none can.
    #[inline(always)]
    pub fn readable_from(&mut self, address: usize) -> usize {
        if self.stack.contains(&address) {
            return self.stack.end - address;
        }
        if !self.pages.contains(&(address / PAGE)) {
            // With memory tagging, a pointer that has a tag is good only for its own 16 bytes.
            let is_tagged = address >> 56 != 0;
            if is_tagged || !(self.may_probe && known_pages::is_readable(address)) {
                return 0;
            }
            self.pages = [address / PAGE, self.pages[0], self.pages[1], self.pages[2]];
        }
        PAGE - address % PAGE
    }

    /// Up to `wanted` bytes, at most eight, as the low end of a word, and how many of them could be read.
    #[inline(always)]
    pub fn read(&mut self, address: usize, wanted: usize) -> (u64, usize) {
        if self.readable_from(address) >= size_of::<u64>() {
            // SAFETY: all eight bytes have just been found readable.
            return (low_bytes(unsafe { read_word(address) }, wanted), wanted);
        }
        self.read_at_edge(address, wanted)
    }

    #[cold]
    fn read_at_edge(&mut self, address: usize, wanted: usize) -> (u64, usize) {
        let mut word = 0;
        for index in 0..wanted {
            let address = address.wrapping_add(index);
            if self.readable_from(address) == 0 {
                return (word, index);
            }
            // SAFETY: the byte has just been found readable.
            word |= u64::from(unsafe { (address as *const u8).read_volatile() }) << (8 * index);
        }
        (word, wanted)
    }
}

/// The low `count` bytes of a word, up to all eight.
#[inline(always)]
pub fn low_bytes(word: u64, count: usize) -> u64 {
    if count < size_of::<u64>() { word & ((1 << (8 * count)) - 1) } else { word }
}

/// # Safety
/// Eight bytes must be readable. Other threads may be writing them.
#[inline(always)]
unsafe fn read_word(address: usize) -> u64 {
    #[repr(C, packed)]
    struct Unaligned(u64);
    // SAFETY: the caller's promise; the type needs no alignment.
    unsafe { (address as *const Unaligned).read_volatile() }.0
}
