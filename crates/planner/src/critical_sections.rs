//! Finds a module's restartable sequences. The kernel protects them by address, so a copy would run unprotected.
//!
//! A `struct rseq_cs` can be anywhere in the data. It is found through the signature before its abort handler.

use std::ops::Range;

use memchr::memmem;

use crate::arch::{ABORT_SIGNATURE, RELATIVE_RELOCATION};
use crate::image::Image;

const START_AT: u64 = 8;
const LEN_AT: u64 = 16;
const ABORT_AT: u64 = 24;
const DESCRIPTOR_ALIGNMENT: u64 = 32;

/// The code of each.
pub(crate) fn find(image: &Image) -> Vec<Range<u64>> {
    let mut sections = Vec::new();
    for code in &image.code {
        for offset in memmem::find_iter(image.bytes(code.clone()), &ABORT_SIGNATURE) {
            let abort = code.start + (offset + ABORT_SIGNATURE.len()) as u64;
            for place in places_of(image, &abort.to_le_bytes()) {
                // Some linkers leave a pointer's value to its relocation: an address, a type and the value.
                let is_relocation = word(image, place.wrapping_sub(8)) == Some(RELATIVE_RELOCATION);
                let relocated = word(image, place.wrapping_sub(16)).filter(|_| is_relocation);
                let fields = [Some(place), relocated].into_iter().flatten();
                sections.extend(fields.filter_map(|field| described_at(image, field.wrapping_sub(ABORT_AT))));
            }
        }
    }
    sections
}

fn described_at(image: &Image, descriptor: u64) -> Option<Range<u64>> {
    let version = word(image, descriptor)? as u32;
    if !descriptor.is_multiple_of(DESCRIPTOR_ALIGNMENT) || version != 0 {
        return None;
    }
    let start = pointer(image, descriptor + START_AT)?;
    let end = start.checked_add(word(image, descriptor + LEN_AT)?)?;
    (end <= image.section(start)?.end).then_some(start..end)
}

fn pointer(image: &Image, address: u64) -> Option<u64> {
    word(image, address).filter(|&value| value != 0).or_else(|| {
        let relocation = [address, RELATIVE_RELOCATION].map(u64::to_le_bytes);
        word(image, places_of(image, relocation.as_flattened()).first()? + 16)
    })
}

fn word(image: &Image, address: u64) -> Option<u64> {
    Some(u64::from_le_bytes(*image.bytes(address..address.checked_add(8)?).first_chunk()?))
}

fn places_of(image: &Image, bytes: &[u8]) -> Vec<u64> {
    let mut places = Vec::new();
    for &(start, segment) in &image.segments {
        places.extend(memmem::find_iter(segment, bytes).map(|offset| start + offset as u64));
    }
    places
}
