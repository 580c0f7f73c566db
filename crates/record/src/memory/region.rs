//! A mapping in which every offset is valid.

use core::marker::PhantomData;

use super::cell::{Half, Word};

/// A position in a [`Region`], in bytes. Zero is the header, and stands for "none" everywhere else.
pub type Offset = u32;

/// A type that may be laid over any bytes of a [`Region`].
///
/// # Safety
/// It must consist of atomic fields such as [`Word`] alone, so that every bit pattern is valid and every access atomic.
pub unsafe trait Shared {}

// SAFETY: an atomic integer.
unsafe impl Shared for Word {}
// SAFETY: an atomic integer.
unsafe impl Shared for Half {}

/// Recorder memory: a power of two of addressable bytes, then [`Region::SLACK`] more.
///
/// An offset is masked rather than checked, so a corrupt one reaches the wrong record but never leaves the mapping.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Region<'a> {
    base: *const u8,
    mask: u32,
    memory: PhantomData<&'a [Word]>,
}

// SAFETY: the memory is reached through atomics alone.
unsafe impl Send for Region<'_> {}
// SAFETY: as above.
unsafe impl Sync for Region<'_> {}

impl<'a> Region<'a> {
    /// Bytes past the last offset, which make room for the largest record or array that can start there.
    pub const SLACK: usize = 512 << 10;
    /// The most addressable bytes that a region can have.
    pub const MAX_CAPACITY: usize = 1 << 31;
    /// Where the base address is, for hand-written code.
    pub const BASE_AT: usize = core::mem::offset_of!(Self, base);
    /// Where the offset mask is, for hand-written code.
    pub const MASK_AT: usize = core::mem::offset_of!(Self, mask);

    /// The size of the mapping that holds `capacity` bytes of records.
    pub const fn mapping_size(capacity: usize) -> usize {
        capacity.next_power_of_two() + Self::SLACK
    }

    /// Views `memory` as a region, unless its length is not one that [`Region::mapping_size`] gives.
    pub fn new(memory: &'a [Word]) -> Option<Self> {
        let addressable = size_of_val(memory).checked_sub(Self::SLACK)?;
        if !addressable.is_power_of_two() || !(64..=Self::MAX_CAPACITY).contains(&addressable) {
            return None;
        }
        let mask = (addressable - size_of::<Word>()) as u32;
        Some(Self { base: memory.as_ptr().cast(), mask, memory: PhantomData })
    }

    pub(crate) fn base(self) -> *const u8 {
        self.base
    }

    /// How many bytes offsets can address.
    pub fn addressable(self) -> usize {
        self.mask as usize + size_of::<Word>()
    }

    /// The offset of a record in this region.
    pub(crate) fn offset_of<T: Shared>(self, record: &T) -> Offset {
        core::ptr::from_ref(record).addr().wrapping_sub(self.base.addr()) as Offset
    }

    /// The record at `offset`.
    #[inline(always)]
    pub fn at<T: Shared>(self, offset: Offset) -> &'a T {
        const { assert!(size_of::<T>() <= Self::SLACK && align_of::<T>() <= align_of::<Word>()) };
        // SAFETY: the masked offset is word-aligned and addressable, the slack covers the record, and `Shared` makes
        // any bytes a valid `T`.
        unsafe { &*self.base.add((offset & self.mask) as usize).cast() }
    }

    /// `count` records from `offset` on, or as many as fit in the slack.
    #[inline(always)]
    pub fn array<T: Shared>(self, offset: Offset, count: usize) -> &'a [T] {
        const { assert!(align_of::<T>() <= align_of::<Word>()) };
        let count = count.min(Self::SLACK / size_of::<T>());
        // SAFETY: as in `at`, with the length held to the slack.
        unsafe { core::slice::from_raw_parts(self.base.add((offset & self.mask) as usize).cast(), count) }
    }
}

/// Walks a linked list of records. Each links to an older one, which has a lower offset. The walk ends at any other
/// link, so a corrupt list can't loop.
#[inline]
pub(crate) fn falling_chain(head: Offset, link: impl Fn(Offset) -> Offset) -> impl Iterator<Item = Offset> {
    let next = move |&offset: &Offset| Some(link(offset)).filter(|&next| next < offset);
    core::iter::successors(Some(head), next).take_while(|&offset| offset != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(bytes: usize) -> Vec<Word> {
        (0..bytes / size_of::<Word>()).map(|_| Word::new(0)).collect()
    }

    #[test]
    fn memory_of_another_size_is_refused() {
        assert!(Region::new(&words(Region::mapping_size(4096) + 8)).is_none());
    }

    #[test]
    fn the_longest_array_at_the_highest_offset_stays_inside() {
        let memory = words(Region::mapping_size(4096));
        let array = Region::new(&memory).unwrap().array::<Word>(Offset::MAX, usize::MAX);
        assert!(array.as_ptr_range().end <= memory.as_ptr_range().end);
    }

    #[test]
    fn a_chain_ends_at_a_link_that_does_not_fall() {
        let chain = falling_chain(128, |_| 64);
        assert_eq!(chain.take(5).collect::<Vec<_>>(), [128, 64]);
    }
}
