//! The kinds of field in recorder memory.

use super::atomic::{AtomicU32, AtomicU64, Ordering, fence};
use crate::clock::Ticks;

macro_rules! cell {
    ($name:ident, $atomic:ty, $value:ty, $doc:literal) => {
        #[doc = $doc]
        #[derive(Debug, Default)]
        #[repr(transparent)]
        pub struct $name($atomic);

        impl $name {
            /// A cell that holds `value`.
            pub const fn new(value: $value) -> Self {
                Self(<$atomic>::new(value))
            }

            /// Reads the value, and sees whatever was written before it was published.
            #[inline(always)]
            pub fn get(&self) -> $value {
                self.0.load(Ordering::Acquire)
            }

            /// Writes the value, and publishes whatever was written before it.
            #[inline(always)]
            pub fn set(&self, value: $value) {
                self.0.store(value, Ordering::Release);
            }

            /// Adds without a bus lock: only for a cell that one thread writes.
            #[inline(always)]
            pub fn add(&self, amount: $value) {
                self.set(self.0.load(Ordering::Relaxed).wrapping_add(amount));
            }

            /// Adds to a cell that several threads write, and returns the value before.
            #[inline(always)]
            pub fn add_shared(&self, amount: $value) -> $value {
                self.0.fetch_add(amount, Ordering::AcqRel)
            }

            /// Writes `new` if the cell still holds `old`, and says whether it did.
            #[inline(always)]
            pub fn replace_if(&self, old: $value, new: $value) -> bool {
                self.0.compare_exchange(old, new, Ordering::AcqRel, Ordering::Acquire).is_ok()
            }
        }
    };
}

cell!(Word, AtomicU64, u64, "A 64-bit field.");
cell!(Half, AtomicU32, u32, "A 32-bit field.");

/// A field that holds [`Ticks`], and that one thread writes.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct TickWord(Word);

impl TickWord {
    /// As [`Word::get`].
    #[inline(always)]
    pub fn get(&self) -> Ticks {
        Ticks(self.0.get())
    }

    /// As [`Word::set`].
    #[inline(always)]
    pub fn set(&self, ticks: Ticks) {
        self.0.set(ticks.0);
    }

    /// As [`Word::add`].
    #[inline(always)]
    pub fn add(&self, ticks: Ticks) {
        self.0.add(ticks.0);
    }
}

/// Writes as many of `values` as fit in `fields`, and says how many those were.
#[inline]
pub(crate) fn fill(fields: &[Word], values: impl IntoIterator<Item = u64>) -> usize {
    let mut written = 0;
    for (field, value) in fields.iter().zip(values) {
        field.set(value);
        written += 1;
    }
    written
}

/// The writing side of a sequence lock: runs `write` with `sequence` odd, and leaves it even and different.
#[inline(always)]
pub(crate) fn with_sequence(sequence: &Word, write: impl FnOnce()) {
    let odd = sequence.get() | 1;
    sequence.set(odd);
    fence(Ordering::Release);
    write();
    sequence.set(odd.wrapping_add(1));
}

/// The reading side: what `read` gives, unless a write overlapped it.
pub fn read_between_writes<T>(sequence: &Word, read: impl FnOnce() -> T) -> Option<T> {
    let before = Some(sequence.get()).filter(|before| before % 2 == 0)?;
    let copy = read();
    fence(Ordering::Acquire);
    (sequence.get() == before).then_some(copy)
}
