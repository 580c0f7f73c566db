//! Finds what might refer to the code near some entries, without decoding anything.
//!
//! Nothing real is missed, but bytes in the middle of an instruction are reported too.

use std::ops::Range;

use super::instruction::{NEAR_CALL, NEAR_JUMP, SHORT_JUMP, SHORT_REACH};
use crate::image::Image;

/// The scan covers this much on either side of an entry: all that its patch can copy or use as padding.
pub(super) const NEIGHBOURHOOD: u64 = 512;
const GRANULE_BITS: u32 = 8;
const BLOCK: usize = 64;
/// The byte that introduces a displacement, the one before it, and the displacement.
const PATTERN_LEN: usize = 6;

/// Bytes that would refer to `target` if they were what they look like.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub target: u64,
    /// The address of the opcode or ModRM byte that comes before the displacement.
    pub source: u64,
    /// That byte.
    pub opcode: u8,
}

impl Candidate {
    /// Whether this looks like a RIP-relative operand. An immediate after it moves the target up to four bytes on.
    pub fn is_operand(&self) -> bool {
        is_rip_relative(self.opcode)
    }
}

/// The result of one pass over a module.
#[derive(Debug)]
pub(crate) struct Scan {
    displacements: Vec<Candidate>,
    pointers: Vec<u64>,
}

impl Scan {
    pub fn new(image: &Image, entries: &[u64]) -> Self {
        let interest = Interest::new(image, entries);
        let mut scan = Self { displacements: Vec::new(), pointers: Vec::new() };
        for section in &image.code {
            find_displacements(section.start, image.bytes(section.clone()), &interest, &mut scan.displacements);
        }
        for &(start, bytes) in &image.segments {
            let (mut from, end) = (start, start + bytes.len() as u64);
            for section in image.code.iter().filter(|section| (start..end).contains(&section.start)) {
                find_pointers(image, from..section.start, &interest, &mut scan.pointers);
                from = section.end;
            }
            find_pointers(image, from..end, &interest, &mut scan.pointers);
        }
        scan.displacements.sort_unstable_by_key(|candidate| candidate.target);
        scan.pointers.sort_unstable();
        scan
    }

    /// The 32-bit displacements that lead into `range`.
    pub(super) fn displacements_into(&self, range: &Range<u64>) -> &[Candidate] {
        within(&self.displacements, range, |candidate| candidate.target)
    }

    /// The addresses in `range` that some word of data holds: in a jump table, or in the relocation that fills one.
    pub(super) fn pointers_into(&self, range: &Range<u64>) -> &[u64] {
        within(&self.pointers, range, |&pointer| pointer)
    }
}

/// The items of a sorted slice whose keys are in `range`.
pub(super) fn within<'a, T>(sorted: &'a [T], range: &Range<u64>, key: impl Fn(&T) -> u64) -> &'a [T] {
    let rest = &sorted[sorted.partition_point(|item| key(item) < range.start)..];
    &rest[..rest.partition_point(|item| key(item) < range.end)]
}

/// The 8-bit displacements that lead into `range`.
pub(super) fn short_branches_into(image: &Image, range: &Range<u64>) -> Vec<Candidate> {
    let reach = range.start.saturating_sub(SHORT_REACH + 1)..range.end + SHORT_REACH;
    let first = image.code.partition_point(|section| section.end <= reach.start);
    let mut found = Vec::new();
    for section in image.code[first..].iter().take_while(|section| section.start < reach.end) {
        let start = reach.start.max(section.start);
        for (source, pair) in (start..).zip(image.bytes(start..reach.end.min(section.end)).windows(2)) {
            let target = (source + 2).wrapping_add_signed(pair[1].cast_signed().into());
            if range.contains(&target) && matches!(pair[0], 0x70..=0x7f | 0xe0..=0xe3 | SHORT_JUMP) {
                found.push(Candidate { target, source, opcode: pair[0] });
            }
        }
    }
    found
}

/// A cheap test that passes every address near an entry, and few others.
struct Interest {
    lowest: u64,
    span: u64,
    /// Indexed by address, modulo a length that is a power of two.
    granules: Vec<bool>,
}

impl Interest {
    fn new(image: &Image, entries: &[u64]) -> Self {
        let code_len: u64 = image.code.iter().map(|section| section.end - section.start).sum();
        let mut granules = vec![false; ((code_len >> GRANULE_BITS) as usize).next_power_of_two()];
        let mask = granules.len() - 1;
        for &entry in entries.iter().filter(|&&entry| image.section(entry).is_some()) {
            let (first, last) = (entry.saturating_sub(NEIGHBOURHOOD), entry + NEIGHBOURHOOD);
            for granule in first >> GRANULE_BITS..=last >> GRANULE_BITS {
                granules[granule as usize & mask] = true;
            }
        }
        let lowest = image.code.first().map_or(0, |section| section.start);
        Self { lowest, span: image.code.last().map_or(0, |section| section.end) - lowest, granules }
    }

    fn includes(&self, address: u64) -> bool {
        // Not `&&`: whether an address is in the code at all is a coin toss, which the processor would mispredict.
        (address.wrapping_sub(self.lowest) < self.span)
            & self.granules[(address >> GRANULE_BITS) as usize & (self.granules.len() - 1)]
    }
}

fn is_rip_relative(modrm: u8) -> bool {
    modrm & 0xc7 == 0x05
}

/// Whether `byte` may be the last before a 32-bit displacement: of a call, jump, operand, `jcc` or `xbegin`.
fn introduces_displacement(previous: u8, byte: u8) -> bool {
    (byte == NEAR_CALL)
        | (byte == NEAR_JUMP)
        | is_rip_relative(byte)
        | ((previous == 0x0f) & (byte & 0xf0 == 0x80))
        | ((previous == 0xc7) & (byte == 0xf8))
}

fn find_displacements(start: u64, code: &[u8], interest: &Interest, found: &mut Vec<Candidate>) {
    for offset in (0..code.len()).step_by(BLOCK) {
        // A block starts one byte early and runs on, so that it holds every pattern whole.
        let mut padded;
        let block = match offset.checked_sub(1).and_then(|early| code[early..].first_chunk()) {
            Some(block) => block,
            None => {
                padded = [0; BLOCK + PATTERN_LEN];
                let skipped = usize::from(offset == 0);
                padded[skipped..].iter_mut().zip(&code[offset + skipped - 1..]).for_each(|(to, from)| *to = *from);
                &padded
            }
        };
        let mut positions = introducers(block);
        while positions != 0 {
            let index = positions.trailing_zeros() as usize % BLOCK;
            positions &= positions - 1;
            let field = [block[index + 2], block[index + 3], block[index + 4], block[index + 5]];
            let source = start + (offset + index) as u64;
            let target = (source + 5).wrapping_add_signed(i32::from_le_bytes(field).into());
            if interest.includes(target) {
                found.push(Candidate { target, source, opcode: block[index + 1] });
            }
        }
    }
}

/// One bit for each byte of the block that may introduce a displacement. It has no branches, so that it vectorizes.
fn introducers(block: &[u8; BLOCK + PATTERN_LEN]) -> u64 {
    /// Multiplying by this moves the lowest bit of each of a word's bytes into its top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0; BLOCK];
    for (index, flag) in flags.iter_mut().enumerate() {
        *flag = u8::from(introduces_displacement(block[index], block[index + 1]));
    }
    let words = flags.as_chunks().0.iter().rev();
    words.fold(0, |bits, &word| bits << 8 | u64::from_le_bytes(word).wrapping_mul(GATHER) >> 56)
}

fn find_pointers(image: &Image, data: Range<u64>, interest: &Interest, found: &mut Vec<u64>) {
    let words = image.bytes(data.start.next_multiple_of(8)..data.end).as_chunks().0;
    found.extend(words.iter().map(|&word| u64::from_le_bytes(word)).filter(|&word| interest.includes(word)));
}
