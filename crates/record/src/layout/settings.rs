//! The limits that a recording is made with.

use crate::memory::Region;

/// The limits of a recording. Each is clamped to its range when read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Settings {
    /// The bytes that may be allocated.
    pub capacity: u32,
    /// Worst calls kept per function, from 1 to [`Settings::MAX_KEEP`].
    pub keep: u32,
    /// Open calls per thread, from 1 to [`Settings::MAX_DEPTH`].
    pub max_depth: u32,
    /// Words for the notes of a thread's open calls, up to [`Settings::MAX_NOTE_WORDS`].
    pub note_words: u32,
    /// Paths per block.
    pub max_paths: u32,
    /// Frame names.
    pub max_names: u32,
    /// Roughly how fast the clock runs. It paces the recorder's own work, and no figure depends on it.
    pub ticks_per_microsecond: u32,
}

impl Settings {
    /// The least capacity, which holds the header and a few threads.
    pub const MIN_CAPACITY: u32 = 1 << 20;
    /// The highest [`Settings::keep`].
    pub const MAX_KEEP: u32 = 1000;
    /// The highest [`Settings::max_depth`].
    pub const MAX_DEPTH: u32 = 1024;
    /// The highest [`Settings::note_words`].
    pub const MAX_NOTE_WORDS: u32 = 1 << 15;

    /// The form that the header holds.
    pub(crate) fn to_fields(self) -> [u32; 7] {
        let Self { capacity, keep, max_depth, note_words, max_paths, max_names, ticks_per_microsecond } = self;
        [capacity, keep, max_depth, note_words, max_paths, max_names, ticks_per_microsecond]
    }

    /// The inverse of [`Settings::to_fields`].
    pub(crate) fn from_fields(fields: [u32; 7]) -> Self {
        let [capacity, keep, max_depth, note_words, max_paths, max_names, ticks_per_microsecond] = fields;
        Self { capacity, keep, max_depth, note_words, max_paths, max_names, ticks_per_microsecond }
    }

    pub(crate) fn clamped(self, region: Region) -> Self {
        Self {
            capacity: self.capacity.min(region.addressable() as u32),
            keep: self.keep.clamp(1, Self::MAX_KEEP),
            max_depth: self.max_depth.clamp(1, Self::MAX_DEPTH),
            note_words: self.note_words.min(Self::MAX_NOTE_WORDS),
            ticks_per_microsecond: self.ticks_per_microsecond.max(1),
            ..self
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            capacity: 128 << 20,
            keep: 5,
            max_depth: 256,
            note_words: 2048,
            max_paths: u32::MAX,
            max_names: 4096,
            ticks_per_microsecond: 1000,
        }
    }
}
