//! What holds for every view of a profile, in every format.

use slowcall_profile::{Format, Profile, RenderOptions, Weight, find_call, render_call, text};

use crate::fixtures::{SAMPLE, at_width, build, late_sample, sample};

fn with_weight(weight: Weight) -> RenderOptions {
    build(|options: &mut RenderOptions| options.weight = Some(weight))
}

fn call_as(profile: &Profile, name: &str, format: Format) -> String {
    let (function, call) = find_call(profile, name).unwrap();
    String::from_utf8_lossy(&render_call(profile, function, call, format, &RenderOptions::default())).into_owned()
}

/// A section starts after an empty line, and has indented lines under its heading.
fn empty_sections(report: &str) -> Vec<&str> {
    let sections = report.split("\n\n").skip(1).filter(|section| !section.starts_with('`'));
    sections.filter(|section| !section.lines().skip(1).any(|line| line.starts_with("  "))).collect()
}

#[test]
fn the_first_release_has_no_empty_section_in_any_text() {
    let profile = sample();
    let mut texts = ["request:1", "lookup:2", "hash"].map(|name| call_as(&profile, name, Format::Text)).to_vec();
    texts.push(profile.to_string());
    texts.push(text::render(&profile, &build(|options: &mut text::Options| options.top = Some(20))));
    texts.push(text::call_in_full(&profile, text::OneCall::InFlight(&profile.in_flight[0]), &at_width(80)));
    assert_eq!(texts.iter().flat_map(|text| empty_sections(text)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_first_release_opens_in_every_format() {
    let profile = sample();
    for &format in Format::ALL.iter().filter(|format| !format.is_binary() && **format != Format::Xml) {
        let whole = String::from_utf8(profile.render(format, &RenderOptions::default()).unwrap()).unwrap();
        assert!(whole.contains("lookup"), "{format}");
    }
}

#[test]
fn a_call_of_the_first_release_opens_alone_in_every_format() {
    for &format in Format::ALL.iter().filter(|format| !format.is_binary()) {
        let alone = call_as(&sample(), "lookup:2", format);
        assert!(alone.contains("lookup") && !alone.contains("key-777777"), "{format}");
    }
}

#[test]
fn a_call_alone_is_a_profile_that_opens_again() {
    let alone = Profile::from_json(call_as(&late_sample(), "handle", Format::Json)).unwrap();
    assert_eq!(alone.functions[0].worst, late_sample().functions[0].worst);
}

#[test]
fn the_first_release_is_told_that_it_has_no_late_calls() {
    for format in [Format::Text, Format::Folded, Format::Speedscope, Format::Svg] {
        let error = sample().render(format, &with_weight(Weight::Inside)).unwrap_err();
        assert!(error.to_string().starts_with("the profile has no late calls; record one with"));
    }
}

#[test]
fn the_callers_of_the_first_release_start_at_own_code() {
    let stack = r#""stack": [
        {"function": "core::iter::Iterator::fold", "module": "server", "file": "/rustc/1/core/iter.rs", "line": 5},
        {"function": "shop::serve", "module": "server", "file": "src/main.rs", "line": 9},
        {"function": "start_thread", "module": "libc.so.6"}], "cost":201300000"#;
    let report = Profile::from_json(SAMPLE.replace(r#""cost":201300000"#, stack)).unwrap().to_string();
    assert!(report.contains("from  shop::serve (main.rs:9); 2 frames of std and runtimes folded\n"), "{report}");
}

#[test]
fn late_calls_without_stacks_by_cause_are_those_that_were_kept() {
    let folded =
        String::from_utf8(late_sample().render(Format::Folded, &with_weight(Weight::Inside)).unwrap()).unwrap();
    assert!(folded.contains(";__lll_lock_wait;[blocked in futex on table_lock] 101000\n"), "{folded}");
}

#[test]
fn a_span_that_was_not_late_still_has_a_flame_graph() {
    let mut profile = Profile::from_json(include_str!("../data/format-2.json")).unwrap();
    profile.functions.truncate(1);
    assert!(profile.to_folded().contains("request;usual_work to fetch;[waiting] 834\n"));
}

#[test]
fn no_width_loses_a_letter_of_a_cause() {
    let profile = late_sample();
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let causes = profile.functions.iter().flat_map(|function| &function.causes).map(|cause| cause.why.as_str());
    let of_worst = profile.functions[0].worst[0].why.split_once("; ").unwrap().1;
    let whys: Vec<_> = causes.chain([of_worst, &profile.in_flight[0].why]).map(squeeze).collect();
    for width in 0..140 {
        let report = squeeze(&text::render(&profile, &at_width(width)));
        assert!(whys.iter().all(|why| report.contains(why)), "{width}");
    }
}
