//! The shortcut leaves the memory exactly as the writer does.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use slowcall_record::layout::call_flags::SCOPED;
use slowcall_record::layout::{Call, Untimed};
use slowcall_record::{Measure, Outcome, Owner, Recorder, Region, Settings, System, Usage, Word};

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

/// The memory after the steps, and how many of them took the shortcut.
fn record(steps: &[Step], may_cut: bool) -> (Vec<u64>, usize) {
    let capacity = Settings::MIN_CAPACITY;
    let memory: Vec<_> = (0..Region::mapping_size(capacity as usize) / 8).map(|_| Word::new(0)).collect();
    let settings = Settings { capacity, max_depth: 4, max_paths: 40, keep: 2, ..Settings::default() };
    let recorder = Recorder::create(Region::new(&memory).unwrap(), settings);
    let (mut writer, mut now, mut cuts) = (recorder.claim(Owner { tid: 1, pid: 1 }, None).unwrap(), 1 << 40, 0);
    for &(name, is_timed, ticks) in steps {
        now += ticks;
        // SAFETY: the memory is this writer's alone.
        let (shortcut, start) = (may_cut.then(|| unsafe { writer.shortcut() }), if is_timed { now } else { 0 });
        let top = (writer.depth() * size_of::<Call>()) as u32;
        match name.map(|name| recorder.frame_for(&[b'a' + name]).unwrap()) {
            Some(function) if shortcut.is_some_and(|shortcut| shortcut.open(function, || start).is_some()) => cuts += 1,
            Some(function) => {
                let Some((call, _)) = writer.prepare_frame(function, SCOPED) else { continue };
                if is_timed && writer.is_upkeep_due(now) {
                    writer.upkeep(now, &Moment(now));
                }
                writer.begin(call, start);
            }
            None if shortcut.is_some_and(|shortcut| shortcut.close(top, || now).is_ok()) => cuts += 1,
            None if writer.top().start.get() == 0 && shortcut.is_some_and(|shortcut| shortcut.close_untimed(top)) => {
                cuts += 1
            }
            None if top == 0 => {}
            None if writer.top().start.get() == 0 => writer.leave_untimed(Untimed::SamplingOnly),
            None => {
                let closed = writer.close(now, Outcome::Returned, Measure::Wall).filter(|closed| closed.is_worst);
                closed.iter().for_each(|closed| writer.keep(closed, &[], None));
            }
        }
    }
    (memory[..recorder.header().next_free.get() as usize / 8].iter().map(Word::get).collect(), cuts)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

    #[test]
    fn on_any_sequence_of_frames(
        steps in prop::collection::vec(
            (prop::option::weighted(0.45, 0..3u8), prop::bool::weighted(0.9), prop_oneof![20 => 1..100u64, 1 => 0..200_000u64]),
            2000,
        ),
    ) {
        let ((plain, _), (cut, cuts)) = (record(&steps, false), record(&steps, true));
        prop_assert!(plain == cut && cuts > steps.len() / 5, "{cuts} took the shortcut");
    }
}
