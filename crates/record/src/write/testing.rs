//! A small recording for unit tests.

use super::close::{Closed, Measure, Outcome};
use super::recorder::Recorder;
use super::writer::Writer;
use crate::layout::{Owner, Settings, Stats};
use crate::memory::{Offset, Region, Word};

pub const OWNER: Owner = Owner { tid: 1, pid: 1 };

/// A recording of the least capacity. Its memory is never freed.
pub fn recorder(settings: Settings) -> Recorder<'static> {
    let capacity = Settings::MIN_CAPACITY;
    let words = Region::mapping_size(capacity as usize) / size_of::<Word>();
    let memory: Vec<_> = (0..words).map(|_| Word::new(0)).collect();
    Recorder::create(Region::new(memory.leak()).unwrap(), Settings { capacity, ..settings })
}

/// A writer in a new recording, and a function for it to call.
pub fn writer(settings: Settings) -> (Writer<'static>, Offset) {
    let recorder = recorder(settings);
    (recorder.claim(OWNER, None).unwrap(), recorder.add_function(0).unwrap())
}

impl Writer<'static> {
    pub(super) fn open_at(&mut self, function: Offset, now: u64) {
        let call = self.prepare(function, 0).unwrap();
        self.begin(call, now);
    }

    pub(super) fn return_at(&mut self, now: u64) -> Closed<'static> {
        self.close(now, Outcome::Returned, Measure::Wall).unwrap()
    }

    pub(super) fn stats(&mut self, function: Offset) -> &'static Stats {
        let offset = self.stats_of(function).unwrap();
        self.recorder.region.at(offset)
    }
}
