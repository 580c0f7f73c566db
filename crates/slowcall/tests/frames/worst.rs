//! Worst calls, their descriptions, and the macros.

use std::cell::Cell;

use slowcall::model::Outcome;
use slowcall::{FrameProfiler, Profile};

use crate::{MS, manual};

#[test]
fn a_description_is_worded_only_for_a_worst_call_which_knows_its_children() {
    let (frames, work) = manual(FrameProfiler::builder().keep(1));
    let worded = Cell::new(0);
    for (id, milliseconds) in [(0, 5), (1, 1), (2, 90), (3, 90), (4, 2)] {
        let _request = frames.frame("request").describe(|| (worded.set(worded.get() + 1), format!("id={id}")).1);
        let _query = frames.frame("query");
        work(milliseconds);
    }
    let folder = tempfile::tempdir().unwrap();
    frames.save(folder.path().join("slowcall.json")).unwrap();
    let profile = Profile::load(folder.path().join("slowcall.json")).unwrap();
    let worst = &profile.functions[0].worst[0];
    assert_eq!((worst.description.as_str(), worst.cost, worded.get()), ("id=2", 90 * MS, 2));
    assert_eq!((worst.children[0].name.as_str(), worst.children[0].total), ("query", 90 * MS));
    assert_eq!(profile.functions[1].worst[0].context, ["id=2"]);
}

#[test]
fn another_thread_sees_open_frames_and_has_a_stack_of_its_own() {
    let frames = FrameProfiler::new(64);
    let _outer = frames.frame("outer");
    let other = frames.clone();
    let profile = std::thread::spawn(move || (drop(other.frame("root")), other.snapshot()).1).join().unwrap();
    assert_eq!(profile.in_flight[0].path, ["outer"]);
    assert_eq!(crate::names(&profile.paths), ["outer", "root"]);
}

struct Store<T>(T);

trait Handler {
    fn handle(&self, order: String) -> usize;
}

impl<T: Copy + std::fmt::Debug + 'static> Handler for Store<T> {
    #[slowcall::profile(describe = "{{{self.0:?}}} order={order} len={order.len():03}")]
    fn handle(&self, order: String) -> usize {
        slowcall::frame!("check");
        assert!(!order.is_empty());
        order.into_bytes().len()
    }
}

#[test]
fn the_attribute_describes_moved_arguments_and_sees_panics() {
    assert_eq!(Store('a').handle("tea".into()), 3);
    assert!(std::panic::catch_unwind(|| Store(7).handle(String::new())).is_err());
    let profile = slowcall::global().snapshot();
    let handle = profile.functions.iter().find(|function| function.name == "frames::worst::Store::handle").unwrap();
    let mut calls: Vec<_> = handle.worst.iter().map(|call| (call.description.as_str(), call.outcome)).collect();
    calls.sort_by_key(|&(description, _)| description);
    assert_eq!(calls, [("{'a'} order=tea len=003", Outcome::Returned), ("{7} order= len=000", Outcome::Unwound)]);
    assert!(crate::names(&profile.paths).contains(&"frames::worst::Store::handle;check".to_owned()));
}
