//! What every part of one snapshot needs.

use std::collections::HashMap;
use std::time::Duration;

use slowcall_record::layout::call_flags::FRAME;
use slowcall_record::{Offset, Recorder, Ticks};

use super::names::Names;
use crate::catalog::{Catalog, Scale};
use crate::copy::{BlockFigures, Figures, Unfinished};
use crate::description::Description;
use crate::time::{Nanoseconds, Timebase};

/// What to put in a snapshot beside the recording.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// Give hooked calls' argument registers.
    pub arguments: bool,
    /// What [`crate::reclaim`] gave, to be listed as in flight.
    pub unfinished: &'a [Unfinished],
    /// How old a worst call may be. A thread drops its own only when it next makes a call.
    pub window: Option<Duration>,
}

/// A recording, and the means to name and convert what is in it.
pub(super) struct Reader<'a> {
    pub recorder: &'a Recorder<'a>,
    pub timebase: &'a Timebase,
    pub catalog: &'a dyn Catalog,
    pub options: Options<'a>,
    pub names: Names,
}

impl Reader<'_> {
    /// A recorded cost in its function's unit.
    pub fn cost(&self, scale: Scale, cost: u64) -> u64 {
        match scale {
            Scale::Wall => self.timebase.to_nanoseconds(Ticks(cost)).0,
            Scale::Sampled => cost,
            Scale::SampledAsTicks => self.timebase.to_ticks(Nanoseconds(cost)).0,
        }
    }

    /// The costs of a function's outermost calls, in its unit.
    pub fn total(&self, function: Offset, figures: &Figures) -> u64 {
        match self.names.scale(function) {
            Scale::Wall => {
                let wall = figures.wall_total.saturating_add(figures.waited_total).saturating_sub(figures.idle_total);
                self.timebase.nanoseconds(wall)
            }
            sampled => self.cost(sampled, figures.sampled_total),
        }
    }

    /// A description as text. The program has formatted a frame's, and the catalog formats a hook's.
    pub fn format(&self, description: &Description) -> String {
        let is_frame = description.head.flags & FRAME != 0 && !self.recorder.has_label(description.head.function);
        if is_frame { description.text() } else { self.catalog.describe(description) }
    }
}

/// The figures of all blocks together.
#[derive(Default)]
pub(super) struct Totals {
    pub functions: HashMap<Offset, Figures>,
    /// When each function was first called in each process.
    pub first_starts: HashMap<(Offset, u32), Ticks>,
}

impl Totals {
    /// Adds a block, and keeps the `keep` worst calls of each function.
    pub fn add(&mut self, block: BlockFigures, keep: usize) {
        for (function, start) in block.first_starts {
            let first = self.first_starts.entry((function, block.first_owner.pid)).or_insert(start);
            *first = start.min(*first);
        }
        for (function, figures) in block.functions {
            self.functions.entry(function).or_default().absorb(figures, keep);
        }
    }
}
