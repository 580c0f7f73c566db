//! Whatever is scribbled on a recording, it gives a valid profile of bounded size.
#![no_main]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../../crates/read/tests/scribbled/scenario.rs"]
mod scenario;

libfuzzer_sys::fuzz_target!(|scribbles: Vec<scenario::Scribble>| {
    let profile = scenario::read_after(&scribbles);
    assert!(!profile.to_string().contains('\x1b'));
    let json = profile.to_json();
    assert!(json.len() < 64 * scenario::CAPACITY as usize);
    slowcall_profile::Profile::from_json(json).unwrap();
});
