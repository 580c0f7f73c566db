//! What the agent is told of a function of the `malloc` family.

/// The argument of [`crate::Probe::Allocate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AllocatorKind {
    /// Tells it from the others of its family. It is below [`AllocatorKind::MOST`].
    pub index: u8,
    /// A mask of the arguments whose product is the size.
    pub size_arguments: u8,
    /// With a first argument below this, it has nothing to add to `malloc`, and may jump there.
    pub relays_below: u8,
    /// How many bytes of code it has.
    pub code_len: u32,
}

impl AllocatorKind {
    /// How many functions the family has.
    pub const MOST: usize = 8;

    /// The form that a hook holds.
    pub fn to_word(self) -> u64 {
        let low = u32::from_le_bytes([self.index, self.size_arguments, self.relays_below, 0]);
        u64::from(self.code_len) << 32 | u64::from(low)
    }

    /// The inverse of [`AllocatorKind::to_word`].
    #[inline(always)]
    pub fn from_word(word: u64) -> Self {
        let [index, size_arguments, relays_below, ..] = word.to_le_bytes();
        Self { index, size_arguments, relays_below, code_len: (word >> 32) as u32 }
    }

    /// How many bytes a call asks for. `argument` gives the one with an index.
    #[inline(always)]
    pub fn bytes(self, argument: impl Fn(usize) -> usize) -> u64 {
        let factors = (0..3).filter(|index| self.size_arguments & 1 << index != 0);
        factors.fold(1, |product: u64, index| product.saturating_mul(argument(index) as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::AllocatorKind;

    const CALLOC: AllocatorKind = AllocatorKind { index: 1, size_arguments: 0b011, relays_below: 2, code_len: 70_000 };

    #[test]
    fn a_kind_survives_its_word() {
        assert_eq!(AllocatorKind::from_word(CALLOC.to_word()), CALLOC);
    }

    #[test]
    fn a_size_that_overflows_is_the_largest() {
        assert_eq!(CALLOC.bytes(|_| usize::MAX), u64::MAX);
    }
}
