//! Misuse is counted, and closes no frame early.

use std::time::Duration;

use slowcall::FrameProfiler;

use crate::{MS, manual, names, row};

#[test]
fn each_kind_is_counted_and_shown() {
    let frames = FrameProfiler::new(64);
    frames.leave();
    let guard = frames.frame("");
    frames.leave();
    assert_eq!(frames.depth(), 1);
    drop(guard);
    drop(frames.frame("x".repeat(1 << 20)).describe(|| panic!("a description that fails")));
    assert!(frames.start_sampling(Duration::ZERO).is_err() && !frames.is_sampling());
    let profile = frames.snapshot();
    assert_eq!(profile.misuse.values().collect::<Vec<_>>(), [&1; 6], "{:?}", profile.misuse);
    assert_eq!(names(&profile.paths), ["(unnamed)".to_owned(), "x".repeat(1024)]);
    assert!(profile.to_string().contains("leave without an enter: 1 time") && frames.explain().contains("empty name"));
}

#[test]
fn a_guard_dropped_out_of_order_leaves_the_inner_frame_open() {
    let (frames, work) = manual(FrameProfiler::builder());
    let (outer, inner) = (frames.frame("outer"), frames.frame("inner"));
    drop(outer);
    work(7);
    drop(inner);
    drop(frames.frame("next"));
    assert_eq!((row(&frames, "outer;inner").total, row(&frames, "next").calls, frames.depth()), (7 * MS, 1, 0));
    let profile = frames.snapshot();
    assert_eq!((profile.functions[0].untimed, profile.misuse["frame left out of order"]), (1, 1));
}

#[test]
fn switching_and_resetting_with_frames_open_closes_nothing_early() {
    let (frames, work) = manual(FrameProfiler::builder());
    frames.enter("dropped");
    let guard = frames.frame("dropped too");
    frames.reset();
    drop(guard);
    frames.leave();
    frames.enter("outer");
    frames.set_enabled(false);
    frames.enter("unseen");
    frames.set_enabled(true);
    frames.set_sampling_only(true);
    frames.enter("untimed");
    frames.set_sampling_only(false);
    (0..3).for_each(|_| (work(1), frames.leave()).1);
    assert_eq!(names(&frames.paths()), ["outer;untimed", "outer"]);
    assert_eq!((row(&frames, "outer").total, row(&frames, "outer;untimed").total), (3 * MS, 0));
    assert!(frames.snapshot().misuse.is_empty());
}

#[test]
fn names_and_threads_without_end_fit_in_fixed_memory() {
    let frames = FrameProfiler::builder().max_paths(8).memory(16 << 20).build();
    (0..50_000).for_each(|name| drop(frames.frame(name.to_string())));
    for thread in 0..500 {
        let frames = frames.clone();
        std::thread::spawn(move || drop(frames.frame((thread % 20).to_string()))).join().unwrap();
    }
    let profile = frames.snapshot();
    assert_eq!((profile.paths.len(), profile.paths.iter().map(|row| row.calls).sum::<u64>()), (8, 50_500));
    assert!(profile.functions.iter().all(|function| function.untimed == 0));
}
