//! Time as the recorder keeps it. It stores ticks, and only the reader converts them.

pub use crate::arch::{CLOCKSOURCE, HAS_COUNTER, counter};

/// A moment or a length of time on a recording's own clock: the CPU's [`counter`], or one that counts nanoseconds.
///
/// The writer takes a clock's raw reading as a `u64`, and stores it as this. It has no operators that can overflow,
/// since the memory that ticks come from is not trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Ticks(pub u64);

impl Ticks {
    /// No time. As a moment, it means that no clock was read.
    pub const ZERO: Self = Self(0);
    /// Later than any moment.
    pub const MAX: Self = Self(u64::MAX);

    /// As [`u64::saturating_add`].
    #[inline(always)]
    pub const fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// As [`u64::saturating_sub`].
    #[inline(always)]
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// As [`u64::wrapping_add`].
    #[inline(always)]
    pub const fn wrapping_add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }

    /// As [`u64::wrapping_sub`].
    #[inline(always)]
    pub const fn wrapping_sub(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }

    /// As [`u64::checked_add`].
    #[inline(always)]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).map(Self)
    }

    /// As [`u64::checked_sub`].
    #[inline(always)]
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    /// As [`u64::saturating_mul`].
    #[inline(always)]
    pub const fn saturating_mul(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl core::ops::Div<u64> for Ticks {
    type Output = Self;

    #[inline(always)]
    fn div(self, divisor: u64) -> Self {
        Self(self.0 / divisor)
    }
}

/// The unit of the recorder's own limits, which [`crate::Recorder::ticks`] converts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Microseconds(pub u64);
