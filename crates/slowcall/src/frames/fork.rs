//! Telling a forked child from its parent, whose recordings and locks it must not use.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU32, Ordering};

static GENERATION: AtomicU32 = AtomicU32::new(1);

/// Goes up in a forked child. It is never zero.
#[inline(always)]
pub fn generation() -> u32 {
    GENERATION.load(Ordering::Relaxed)
}

/// For a child to call as soon as it is forked.
pub fn begin_generation() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// A lock that a forked child can take even if another of its parent's threads held it.
#[derive(Default)]
pub struct ForkLock<T> {
    /// The [`generation`] of its holder, or zero.
    holder: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for ForkLock<T> {}

impl<T> ForkLock<T> {
    pub fn new(value: T) -> Self {
        Self { holder: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    /// `work` should be brief, and must leave the value whole at every step.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        struct Release<'a>(&'a AtomicU32);
        impl Drop for Release<'_> {
            fn drop(&mut self) {
                self.0.store(0, Ordering::Release);
            }
        }
        while self.holder.swap(generation(), Ordering::Acquire) == generation() {
            std::thread::yield_now();
        }
        let _release = Release(&self.holder);
        // SAFETY: this thread holds the lock, and any earlier holder has let go or did not survive a fork.
        work(unsafe { &mut *self.value.get() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_free_after_its_holder_panics() {
        let lock = ForkLock::new(());
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| lock.with(|()| panic!())));
        assert_eq!(lock.holder.load(Ordering::Relaxed), 0);
    }

    #[test]
    fn a_lock_that_another_generation_holds_can_be_taken() {
        let lock = ForkLock { holder: AtomicU32::new(generation() + 1), value: UnsafeCell::new(7) };
        assert_eq!(lock.with(|value| *value), 7);
    }
}
