//! The 19 assertions of Softanza's Frame Profiler, by their numbers, and its layout.

use std::time::{Duration, Instant};

use slowcall::FrameProfiler;

use crate::{MS, manual, names, row};

#[test]
fn the_tree_1_to_8() {
    let (frames, work) = manual(FrameProfiler::builder().max_paths(64));
    frames.enter("checkout");
    work(20);
    for (name, milliseconds) in [("validate", 30), ("charge", 10)] {
        frames.enter(name);
        work(milliseconds);
        frames.leave();
    }
    frames.leave();
    assert_eq!(names(&frames.paths()), ["checkout;validate", "checkout;charge", "checkout"]);
    assert_eq!((row(&frames, "checkout").total, row(&frames, "checkout").self_time), (60 * MS, 20 * MS));
    assert_eq!(row(&frames, "checkout;validate").total, 30 * MS);
    assert_eq!(
        frames.explain(),
        "Profiler -- 3 path(s), depth now 0.\n    checkout;validate -- 1 call(s), total 30.00 ms, self 30.00 ms\n    \
         checkout;charge -- 1 call(s), total 10.00 ms, self 10.00 ms\n  checkout -- 1 call(s), total 60.00 ms, self 20.00 ms\n"
    );
    assert_eq!(frames.folded(), "checkout;validate 30000\ncheckout;charge 10000\ncheckout 20000\n");

    for _ in 0..50 {
        let _outer = frames.frame("checkout");
        let _inner = frames.frame("validate");
    }
    assert_eq!((row(&frames, "checkout").calls, row(&frames, "checkout;validate").calls), (51, 51));
    let copy = frames.clone();
    drop(copy.frame("refund"));
    drop(copy);
    assert_eq!(frames.paths().len(), 4);
    assert_eq!(names(&frames.hot_spots(2)), ["checkout;validate", "checkout"]);
    frames.reset();
    assert_eq!(frames.paths(), []);
}

#[test]
fn sampling_9_to_15() {
    let frames = FrameProfiler::new(64);
    let (outer, hot) = (frames.frame("outer"), frames.frame("hot"));
    frames.start_sampling(Duration::from_millis(2)).unwrap();
    assert!(frames.is_sampling() && frames.explain().contains(" (sampling live)."));
    while frames.ticks() < 30 {
        std::thread::sleep(Duration::from_millis(5));
    }
    frames.stop_sampling();
    drop((hot, outer));
    assert!(!frames.is_sampling());
    assert_eq!(row(&frames, "outer;hot").samples, frames.ticks());
    assert_eq!(frames.folded(), format!("outer;hot {}\n", frames.ticks()));
    let folder = tempfile::tempdir().unwrap();
    frames.write_folded(folder.path().join("out.folded")).unwrap();
    assert_eq!(std::fs::read_to_string(folder.path().join("out.folded")).unwrap(), frames.folded());
}

#[test]
fn overflow_16() {
    let frames = FrameProfiler::new(2);
    for name in ["one", "two", "three"] {
        drop(frames.frame(name));
    }
    assert_eq!(names(&frames.paths()), ["one", "_overflow"]);
    assert_eq!((row(&frames, "one").calls, row(&frames, "_overflow").calls), (1, 2));
}

#[test]
fn depth_17_and_18() {
    let frames = FrameProfiler::new(64);
    (1..=40).for_each(|level| frames.enter(format!("f{level}")));
    assert_eq!(frames.depth(), 32);
    (0..8).for_each(|_| frames.leave());
    assert_eq!(frames.depth(), 32, "a leave past the cap closes nothing");
    (0..32).for_each(|_| frames.leave());
    assert_eq!(frames.depth(), 0);
}

/// Its bound is about a thousand times the cost, and the best of five tries, so noise can't break it.
#[test]
fn cost_19() {
    let frames = FrameProfiler::new(64);
    let round = |_| {
        let start = Instant::now();
        (0..10_000).for_each(|_| drop(frames.frame("pair")));
        start.elapsed() / 10_000
    };
    assert!((0..5).map(round).min().unwrap() < Duration::from_micros(50));
    assert_eq!(row(&frames, "pair").calls, 50_000);
}
