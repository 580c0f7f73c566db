//! A sample of the calls gives the cost of the extra work of all.

use std::cell::Cell;

use slowcall_record::{Measure, Outcome, Owner, Recorder, Region, Settings, Side, Word};

#[test]
fn the_estimate_holds_when_the_work_comes_in_cycles() {
    let capacity = Settings::MIN_CAPACITY;
    let memory: Vec<_> = (0..Region::mapping_size(capacity as usize) / 8).map(|_| Word::new(0)).collect();
    let recorder = Recorder::create(Region::new(&memory).unwrap(), Settings { capacity, ..Settings::default() });
    let function = recorder.add_function(0).unwrap();
    let mut writer = recorder.claim(Owner { tid: 1, pid: 1 }, None).unwrap();
    let clock = Cell::new(0);
    for number in 0..100_000 {
        let call = writer.prepare(function, 0).unwrap();
        let ticks = if number % 32 == 0 { 3000 } else { 100 };
        writer.surcharged(call, Side::Outside, || clock.get(), || clock.set(clock.get() + ticks));
        writer.begin(call, clock.get());
        writer.close(clock.get(), Outcome::Returned, Measure::Wall);
    }
    assert!(recorder.surcharge(Side::Outside).0.abs_diff(clock.get()) < clock.get() / 10);
    assert_eq!(recorder.surcharge(Side::Inside).0, 0);
}
