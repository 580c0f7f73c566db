//! The shortcut leaves the memory exactly as the writer does.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use slowcall_record::layout::call_flags::SCOPED;
use slowcall_record::layout::{Call, Untimed};
use slowcall_record::{
    Closing, Measure, Outcome, Owner, Recorder, Region, Settings, System, Ticks, Usage, Word, Writer,
};

/// A name to enter or else a leave, whether an entered frame is timed, and the ticks that pass first.
type Step = (Option<u8>, bool, u64);

/// A thread that has always been running.
struct Moment(u64);

impl System for Moment {
    fn now(&self) -> u64 {
        self.0
    }

    fn usage(&self) -> Option<Usage> {
        Some(Usage { cpu: self.0, ..Usage::default() })
    }

    fn cpu_time(&self) -> Option<u64> {
        Some(self.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Writer,
    Shortcut,
}

/// Opens a frame at `start`, or an untimed one if that is zero. It takes the `wanted` way if it can.
fn enter(writer: &mut Writer, name: u8, start: u64, wanted: Way) -> Way {
    let function = writer.recorder().frame_for(&[b'a' + name]).unwrap();
    // SAFETY: the memory is this writer's alone.
    let shortcut = unsafe { writer.shortcut() };
    if wanted == Way::Shortcut && shortcut.open(function, || start).is_some() {
        return Way::Shortcut;
    }
    if let Some((call, _)) = writer.prepare_frame(function, SCOPED) {
        if start != 0 && writer.is_upkeep_due(start) {
            writer.upkeep(start, &Moment(start));
        }
        writer.begin(call, start);
    }
    Way::Writer
}

/// Closes the innermost frame, if there is one. It takes the `wanted` way if it can.
fn leave(writer: &mut Writer, now: u64, wanted: Way) -> Way {
    let top = (writer.depth() * size_of::<Call>()) as u32;
    let is_untimed = writer.top().start.get() == Ticks::ZERO;
    if wanted == Way::Shortcut {
        // SAFETY: the memory is this writer's alone.
        let shortcut = unsafe { writer.shortcut() };
        if shortcut.close(top, || now) == Closing::Done || (is_untimed && shortcut.close_untimed(top)) {
            return Way::Shortcut;
        }
    }
    if top == 0 {
        return Way::Writer;
    }
    if is_untimed {
        writer.leave_untimed(Untimed::SamplingOnly);
    } else if let Some(closed) = writer.close(now, Outcome::Returned, Measure::Wall)
        && closed.is_worst
    {
        writer.keep(&closed, &[], None);
    }
    Way::Writer
}

/// The memory after the steps, and how many of them took the shortcut.
fn record(steps: &[Step], wanted: Way) -> (Vec<u64>, usize) {
    let capacity = Settings::MIN_CAPACITY;
    let memory: Vec<_> = (0..Region::mapping_size(capacity as usize) / 8).map(|_| Word::new(0)).collect();
    let settings = Settings { capacity, max_depth: 4, max_paths: 40, keep: 2, ..Settings::default() };
    let recorder = Recorder::create(Region::new(&memory).unwrap(), settings);
    let mut writer = recorder.claim(Owner { tid: 1, pid: 1 }, None).unwrap();
    let mut now = 1 << 40;
    let mut shortcuts = 0;
    for &(name, is_timed, ticks) in steps {
        now += ticks;
        let way = match name {
            Some(name) => enter(&mut writer, name, if is_timed { now } else { 0 }, wanted),
            None => leave(&mut writer, now, wanted),
        };
        shortcuts += usize::from(way == Way::Shortcut);
    }
    let in_use = &memory[..recorder.header().next_free.get() as usize / 8];
    (in_use.iter().map(Word::get).collect(), shortcuts)
}

fn step() -> impl Strategy<Value = Step> {
    let ticks = prop_oneof![20 => 1..100u64, 1 => 0..200_000u64];
    (prop::option::weighted(0.45, 0..3u8), prop::bool::weighted(0.9), ticks)
}

fn config() -> ProptestConfig {
    ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn on_any_sequence_of_frames(steps in prop::collection::vec(step(), 2000)) {
        let (plain, _) = record(&steps, Way::Writer);
        let (cut, shortcuts) = record(&steps, Way::Shortcut);
        prop_assert!(shortcuts > steps.len() / 5, "only {shortcuts} took the shortcut");
        prop_assert!(plain == cut);
    }
}
