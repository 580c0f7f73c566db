//! Records calls, scribbles over the memory, and goes on writing and reading. The fuzzer uses it too.

use std::cell::Cell;

use slowcall_profile::Profile;
use slowcall_read::{FramesOnly, Options, Origin, reclaim, sample, snapshot};
use slowcall_record::explanation::Stack;
use slowcall_record::{Measure, Outcome, Owner, Recorder, Region, Settings, System, Usage, Word, Writer};

pub const CAPACITY: u32 = Settings::MIN_CAPACITY;
pub const CALLS: u64 = 2 * (1 + 3 + 9);

/// Which of the words in use to change, and how: the low bits of the last part pick the kind of damage.
pub type Scribble = (u16, u64);

/// The profile, after a reader has done all that it can do to the memory.
pub fn read_after(scribbles: &[Scribble]) -> Profile {
    let memory: Vec<_> = (0..Region::mapping_size(CAPACITY as usize) / 8).map(|_| Word::new(0)).collect();
    let settings = Settings { capacity: CAPACITY, max_depth: 8, note_words: 64, keep: 2, ..Settings::default() };
    let recorder = Recorder::create(Region::new(&memory).unwrap(), settings);
    let clock = Cell::new(1);
    let origin = Origin::now(|| clock.get());
    let mut writer = recorder.claim(Owner { tid: 1, pid: 1 }, None).unwrap();
    call(&mut writer, &clock, 2, 0);

    let end = recorder.header().next_free.get() as usize / 8;
    let in_use: Vec<_> = (0..end).filter(|&index| memory[index].get() != 0).collect();
    for &(place, how) in scribbles {
        let word = &memory[in_use[usize::from(place) % in_use.len()]];
        let other = in_use[(how >> 8) as usize % in_use.len()];
        word.set(match how % 6 {
            0 => 0,
            1 => u64::MAX,
            2 => word.get() ^ 1 << ((how >> 8) % 64),
            // These two make cycles, and records that overlap.
            3 => memory[other].get(),
            4 => (other as u64 * 8) * (1 << 32 | 1),
            _ => how,
        });
    }

    call(&mut writer, &clock, 2, 0);
    sample(&recorder);
    let unfinished: Vec<_> = reclaim(&recorder, 0, Owner { tid: 1, pid: 1 }, clock.get(), true).into_iter().collect();
    let options = Options { arguments: true, unfinished: &unfinished, window: None };
    snapshot(&recorder, &origin.exact(clock.get()), &FramesOnly, options)
}

/// A thread whose every counter follows the clock.
struct Restless<'a>(&'a Cell<u64>);

impl System for Restless<'_> {
    fn now(&self) -> u64 {
        self.0.get()
    }

    fn usage(&self) -> Option<Usage> {
        let count = self.now();
        Some(Usage { cpu: count, waits: count, preemptions: count, minor_faults: count, major_faults: count })
    }

    fn cpu_time(&self) -> Option<u64> {
        Some(self.now())
    }
}

fn call(writer: &mut Writer, clock: &Cell<u64>, levels: u8, name: u8) {
    let now = || clock.replace(clock.get() + 1_000_000);
    let Some(function) = writer.recorder().frame_for(&[b'a' + name]) else { return };
    let Some((record, _)) = writer.prepare_frame(function, 0) else { return };
    writer.annotate(record, |notes| notes.text(b"at entry", 64));
    writer.upkeep(now(), &Restless(clock));
    writer.begin(record, clock.get());
    if levels > 0 {
        for name in 0..3 {
            call(writer, clock, levels - 1, name);
        }
    }
    let Some(closed) = writer.close(now(), Outcome::Returned, Measure::Wall) else { return };
    let notes = writer.note_return(&closed, |notes| notes.text(&[name; 9], 64));
    if let Some(entry) = writer.group(&closed, notes) {
        writer.write_worst(entry, &closed, notes, None);
    }
    let stack = Some(Stack::Text(b"main\tshop.py\t7\n"));
    let permit = writer.permit(&closed, &Restless(clock));
    writer.explain(permit, stack, &Restless(clock), |writer, facts| writer.keep(&closed, notes, facts));
}
