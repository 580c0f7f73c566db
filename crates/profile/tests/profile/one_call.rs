use insta::assert_snapshot;
use slowcall_profile::text::{OneCall, call_in_full};
use slowcall_profile::{Await, Child, Profile, Slice, Source, Span};
use unicode_width::UnicodeWidthStr;

use crate::fixtures::{at_width, build, late_sample, sample, strings};

const MS: u64 = 1_000_000;

fn slice(stack: u32, start: u64, duration: u64) -> Slice {
    build(|slice: &mut Slice| (slice.stack, slice.start, slice.duration) = (stack, start * MS, duration * MS))
}

/// The late sample, with slices and source lines.
fn detailed() -> Profile {
    let mut profile = late_sample();
    let call = &mut profile.functions[0].worst[0];
    call.inside.as_mut().unwrap().slices = vec![slice(0, 2, 101)];
    call.waited_for.as_mut().unwrap().slices = vec![slice(0, 2, 40), slice(1, 42, 11), slice(0, 53, 50)];
    profile.sources.push(build(|source: &mut Source| {
        source.file = "/src/request_handler.cpp".into();
        source.first_line = 21;
        source.lines = strings(&["int handle(Path path) {", "\tparse(path);", "\tlock_guard guard(table_lock);", "}"]);
    }));
    profile.functions[0].causes[0].worst = Some(profile.functions[0].worst[0].clone());
    profile
}

fn worst_in_full(profile: &Profile, function: usize, width: usize) -> String {
    let function = &profile.functions[function];
    call_in_full(profile, OneCall::Ended(function, &function.worst[0]), &at_width(width))
}

#[test]
fn a_sampled_call() {
    assert_snapshot!(worst_in_full(&detailed(), 0, 90));
}

#[test]
fn a_call_in_flight() {
    let profile = late_sample();
    assert_snapshot!(call_in_full(&profile, OneCall::InFlight(&profile.in_flight[0]), &at_width(80)));
}

#[test]
fn a_call_of_the_first_release_has_no_empty_section() {
    assert_snapshot!(worst_in_full(&sample(), 1, 80));
}

#[test]
fn callees_awaits_and_their_timeline() {
    let mut profile = sample();
    let call = &mut profile.functions[0].worst[0];
    call.self_time = Some(MS);
    call.children.push(build(|child: &mut Child| {
        (child.name, child.calls, child.total) = ("lookup".into(), 2, 200 * MS);
        (child.usual_calls, child.usual_total) = (50.0, 56_000);
    }));
    for (name, depth, start, duration) in [("lookup", 1, 0, 50), ("lookup", 1, 51, 150), ("hash", 2, 100, 80)] {
        call.timeline.push(build(|span: &mut Span| {
            (span.name, span.depth, span.start, span.duration) = (name.into(), depth, start * MS, duration * MS);
        }));
    }
    call.awaits.push(build(|wait: &mut Await| (wait.path, wait.time, wait.waits) = (strings(&["lookup"]), 90 * MS, 2)));
    assert_snapshot!(worst_in_full(&profile, 0, 80));
}

#[test]
fn a_span_has_its_steps() {
    let profile = Profile::from_json(include_str!("../data/format-2.json")).unwrap();
    assert!(worst_in_full(&profile, 0, 100).contains("0 ns  1.06 ms   70.9 µs    833 µs  usual_work > fetch"));
}

#[test]
fn no_width_loses_a_letter_of_why() {
    let profile = detailed();
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    for width in 0..140 {
        let text = worst_in_full(&profile, 0, width);
        assert!(squeeze(&text).contains(&squeeze(&profile.functions[0].worst[0].why)), "{text}");
    }
}

#[test]
fn it_fits_a_narrow_pane() {
    for width in 40..100 {
        let text = worst_in_full(&detailed(), 0, width);
        assert!(text.lines().all(|line| line.width() <= width), "{width}: {text}");
    }
}

#[test]
fn the_report_has_a_causes_line_under_it() {
    assert!(detailed().to_string().contains("request_handler.cpp:23  lock_guard guard(table_lock);\n"));
}
