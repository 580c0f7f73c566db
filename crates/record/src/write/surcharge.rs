//! Measures what descriptions, keys and samplers add to the cost of a call. That depends on the program's data, so no
//! calibration can tell.

use super::recorder::Recorder;
use super::writer::Writer;
use crate::clock::{Microseconds, Ticks};
use crate::layout::{Call, KEY_MULTIPLIER};

/// Where the work falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before the call's start or after its end.
    Outside,
    /// Within its measured time.
    Inside,
}

impl Writer<'_> {
    /// One call in two to this power is measured, since measuring costs a reading of the clock.
    pub const SURCHARGE_SAMPLE_BITS: u32 = 5;
    /// Work that seems to take more microseconds than this was interrupted, and counts as this long.
    pub const LONGEST_SURCHARGE: u64 = 10;

    /// Runs `work`, which an ordinary call would not need, and measures it for a sample of the calls.
    #[inline(always)]
    pub fn surcharged<T>(&self, call: &Call, side: Side, now: impl Fn() -> u64, work: impl FnOnce() -> T) -> T {
        let began = self.is_surcharge_measured(call).then(&now);
        let result = work();
        if let Some(began) = began {
            self.add_surcharge(side, now().saturating_sub(began));
        }
        result
    }

    /// Whether a call is in the sample. Hashing keeps the sample out of step with the program's own cycles.
    #[inline(always)]
    pub fn is_surcharge_measured(&self, call: &Call) -> bool {
        call.serial.get().wrapping_mul(KEY_MULTIPLIER) >> (u64::BITS - Self::SURCHARGE_SAMPLE_BITS) == 0
    }

    /// Adds ticks of work for a call in the sample.
    pub fn add_surcharge(&self, side: Side, ticks: u64) {
        let ticks = Ticks(ticks).min(self.recorder.ticks(Microseconds(Self::LONGEST_SURCHARGE)));
        self.history().surcharge[side as usize].add(Ticks(ticks.0 << Self::SURCHARGE_SAMPLE_BITS));
    }
}

impl Recorder<'_> {
    /// An estimate of the ticks that such work has taken in all threads.
    pub fn surcharge(&self, side: Side) -> Ticks {
        let blocks = self.thread_slots().iter().map(|thread_slot| thread_slot.block.get()).filter(|&block| block != 0);
        blocks.map(|block| self.history(block).surcharge[side as usize].get()).fold(Ticks::ZERO, Ticks::saturating_add)
    }
}
