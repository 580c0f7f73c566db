//! Where a value is when its function is entered, in terms of what a template can read.

use slowcall_template::{Base, Step, Value};

/// More of a value than this is never passed in registers, and is not looked for on the stack.
pub(super) const MOST_BYTES: u64 = 256;

/// Where one byte of a value is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Byte {
    Unknown,
    /// In a word, at this index.
    Of(Base, u8),
    /// In memory, at this address.
    At(Value),
}

/// Where a value is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// All of it starts at this address.
    Memory(Value),
    /// Each byte has a place of its own.
    Scattered(Vec<Byte>),
}

impl Place {
    pub const UNKNOWN: Self = Self::Scattered(Vec::new());

    /// The eight bytes of a register or a constant.
    pub fn word(base: Base) -> Self {
        Self::Scattered((0..8).map(|index| Byte::Of(base.clone(), index)).collect())
    }

    /// The part that starts this many bytes in.
    pub fn offset(&self, bytes: u64) -> Self {
        match self {
            Self::Memory(address) => Self::Memory(address.clone().then(Step::Add(bytes.cast_signed()))),
            Self::Scattered(all) => match all.get(bytes as usize..).unwrap_or_default() {
                // Only a value that is in memory as a whole has so many bytes.
                [Byte::At(address), ..] if all.len() as u64 >= MOST_BYTES => Self::Memory(address.clone()),
                rest => Self::Scattered(rest.to_vec()),
            },
        }
    }

    /// A value that holds its first `size` bytes, and the mask of those.
    pub fn scalar(&self, size: u64) -> Option<(Value, u64)> {
        let mask = matches!(size, 1 | 2 | 4 | 8).then(|| u64::MAX >> (64 - 8 * size))?;
        let bytes = match self {
            Self::Memory(address) => return Some((address.clone().then(Step::Load { bytes: size as u8 }), mask)),
            Self::Scattered(bytes) => bytes.get(..size as usize)?,
        };
        match &bytes[0] {
            Byte::Of(base, first) => {
                let is_whole = bytes.iter().zip(*first..).all(|(byte, index)| *byte == Byte::Of(base.clone(), index));
                is_whole.then(|| (Value::new(base.clone()), mask << (8 * first)))
            }
            Byte::At(address) => Self::Memory(address.clone()).scalar(size),
            Byte::Unknown => None,
        }
    }

    /// Its first eight bytes, as a pointer or a length has them.
    pub fn as_word(&self) -> Option<Value> {
        self.scalar(8).map(|(value, _)| value)
    }

    /// Where it starts, if all of it is in memory.
    pub fn address(&self) -> Option<Value> {
        if let Self::Memory(address) = self.offset(0) { Some(address) } else { None }
    }

    /// What it points at.
    pub fn pointee(&self) -> Self {
        self.as_word().map_or(Self::UNKNOWN, Self::Memory)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_upper_half_of_a_register_is_read_with_a_mask() {
        let upper = Place::word(Base::Arg(0)).offset(4).scalar(4);
        assert_eq!(upper, Some((Value::new(Base::Arg(0)), 0xffff_ffff << 32)));
    }

    #[test]
    fn a_number_that_is_split_between_registers_can_not_be_read() {
        let split = Place::Scattered(vec![Byte::Of(Base::Arg(0), 7), Byte::Of(Base::Arg(1), 0)]);
        assert_eq!(split.scalar(2), None);
    }
}
