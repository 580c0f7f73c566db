//! The two kinds of field in recorder memory.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};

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
