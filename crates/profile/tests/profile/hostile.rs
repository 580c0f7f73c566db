//! Any strings and any numbers, in every field.

use proptest::prelude::*;
use serde_json::Value;
use slowcall_profile::{Child, Format, Os, Profile, RenderOptions, Sort, Span, Weight, escape, render_call, text};
use unicode_width::UnicodeWidthStr;

use crate::fixtures::{LATE_SAMPLE, SAMPLE, SLICED_SAMPLE, at_width, build, late_sample, seeded};

const NASTY: &str = "\0\x07\x1b[2J\r\n\t\x7f\u{85}\u{9b}\u{61c}\u{200f}\u{2028}\u{202e}\u{2066}";

fn is_safe(text: &str) -> bool {
    !text.contains(|character| !"\n[2J".contains(character) && NASTY.contains(character))
}

/// Replaces every string and number that a file is free to choose.
fn rewrite(json: &mut Value, string: &mut impl FnMut(&str) -> String, number: &mut impl FnMut() -> u64) {
    const FIXED: [&str; 15] = [
        "state",
        "lock",
        "relation",
        "line",
        "first_line",
        "format",
        "depth",
        "id",
        "ids",
        "kind",
        "outcome",
        "arguments",
        "pid",
        "tid",
        "exit_status",
    ];
    match json {
        Value::String(text) => *text = string(text),
        Value::Number(_) => *json = number().into(),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, string, number)),
        Value::Object(fields) => {
            for (name, value) in fields.iter_mut().filter(|(name, _)| !FIXED.contains(&name.as_str())) {
                match name.as_str() {
                    "misuse" | "untimed_reasons" => *value = Value::from_iter([(string(""), number())]),
                    "stack" if value.is_number() => {}
                    "unit" if number().is_multiple_of(2) => {}
                    _ => rewrite(value, string, number),
                }
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

fn profile_of(sample: &str, strings: &[String], numbers: &[u64]) -> Profile {
    let mut json: Value = serde_json::from_str(sample).unwrap();
    let mut strings = strings.iter().cycle();
    let mut numbers = numbers.iter().cycle();
    rewrite(&mut json, &mut |_| strings.next().unwrap().clone(), &mut || *numbers.next().unwrap());
    Profile::from_json(json.to_string()).unwrap()
}

/// The profile with its names kept, so that its parts still refer to each other.
fn with_numbers(profile: &Profile, numbers: &[u64]) -> Profile {
    let mut json: Value = serde_json::from_str(&profile.to_json()).unwrap();
    let mut numbers = numbers.iter().cycle();
    rewrite(&mut json, &mut str::to_owned, &mut || *numbers.next().unwrap());
    Profile::from_json(json.to_string()).unwrap()
}

#[test]
fn controls_are_spelled_out() {
    let expected = r"\x00\x07\x1b[2J\r\n\t\x7f\u{85}\u{9b}\u{61c}\u{200f}\u{2028}\u{202e}\u{2066}";
    assert_eq!(escape(NASTY), expected);
}

#[test]
fn escaping_twice_changes_nothing() {
    let once = escape(NASTY);
    assert_eq!(escape(&once), once);
}

#[test]
fn other_scripts_are_not_escaped() {
    assert_eq!(escape("größe<日本>"), "größe<日本>");
}

#[test]
fn no_string_can_start_a_line_of_its_own() {
    let report = profile_of(SAMPLE, &["a\nforged".to_owned()], &[7]).to_string();
    assert!(report.contains(r"a\nforged") && !report.contains("\nforged"), "{report}");
}

#[test]
fn ids_that_were_never_validated_do_not_panic() {
    let mut profile = crate::fixtures::sample();
    profile.paths[1].ids = vec![Some(99)];
    profile.paths[0].path.clear();
    profile.in_flight[0].path.clear();
    assert!(profile.to_string().contains("└ lookup"));
    profile.retain_functions(|_| false);
    assert!(profile.paths.is_empty());
}

fn string() -> impl Strategy<Value = String> {
    prop_oneof![Just(NASTY.to_owned()), "[a-z 日é\x1b\u{202e}]{0,12}", "[a-z日\u{301} ]{100,200}", "[a-z]{150}"]
}

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0), Just(u64::MAX), 0..3u64, (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_output_is_safe_to_print(
        strings in prop::collection::vec(string(), 1..12),
        numbers in prop::collection::vec(number(), 1..24),
        sample in 0..2usize,
        width in 0..140usize,
        top in prop::sample::select(vec![None, Some(0), Some(1), Some(usize::MAX)]),
    ) {
        let mut profile = profile_of([SAMPLE, LATE_SAMPLE][sample], &strings, &numbers);
        let json = profile.to_json();
        prop_assert!(is_safe(&json));
        prop_assert_eq!(&Profile::from_json(json).unwrap(), &profile);

        profile.functions.iter_mut().for_each(|function| function.fill_percentiles());
        profile.sort_functions(Sort::Total);
        let mut options = at_width(width);
        options.top = top;
        prop_assert!(is_safe(&text::render(&profile, &options)));
        prop_assert!(is_safe(&profile.to_string()));
    }

    #[test]
    fn one_call_and_the_late_stacks_are_safe_to_print(
        strings in prop::collection::vec(string(), 1..12),
        numbers in prop::collection::vec(number(), 1..24),
        width in 0..140usize,
        format in prop::sample::select(vec![Format::Text, Format::Folded, Format::Speedscope, Format::Svg]),
    ) {
        let profile = profile_of(SLICED_SAMPLE, &strings, &numbers);
        let function = &profile.functions[0];
        let options = build(|options: &mut RenderOptions| {
            options.text = at_width(width);
            options.weight = Some(Weight::Inside);
        });
        let one_call = render_call(&profile, function, &function.worst[0], format, &options);
        for output in [one_call, profile.render(format, &options).unwrap_or_default()] {
            prop_assert!(is_safe(&String::from_utf8(output).unwrap()));
        }
    }

    #[test]
    fn any_numbers_can_be_explained(numbers in prop::collection::vec(number(), 1..24)) {
        let mut profile = crate::fixtures::sample();
        let request = &mut profile.functions[0].worst[0];
        request.children = vec![build(|child: &mut Child| child.name = "lookup".to_owned())];
        request.timeline = vec![build(|span: &mut Span| span.name = "lookup".to_owned())];
        request.os = Some(Os::default());
        request.self_time = Some(0);
        request.idle = 1;
        let mut profile = with_numbers(&profile, &numbers);
        profile.explain();
        prop_assert!(!profile.functions[0].worst[0].why.is_empty());
    }

    #[test]
    fn a_profile_with_any_numbers_does_not_differ_from_itself(numbers in prop::collection::vec(number(), 1..24)) {
        let profile = with_numbers(&crate::fixtures::sample(), &numbers);
        let diff = profile.diff(&profile).unwrap();
        prop_assert!(diff.changes.is_empty(), "{}", diff);
    }

    #[test]
    fn causes_with_any_numbers_can_be_added_subtracted_and_compared(
        numbers in prop::collection::vec(number(), 1..24),
    ) {
        let profile = with_numbers(&late_sample(), &numbers);
        let merged = Profile::merge([("a", profile.clone()), ("b", late_sample())]).unwrap();
        prop_assert!(is_safe(&merged.since(&profile).to_string()));
        prop_assert!(is_safe(&late_sample().diff(&profile).unwrap().to_string()));
        prop_assert_eq!(profile.diff(&profile).unwrap().causes, []);
    }

    #[test]
    fn slices_and_sums_with_any_numbers_can_be_merged_subtracted_and_traced(
        numbers in prop::collection::vec(number(), 1..24),
    ) {
        let sample = Profile::from_json(SLICED_SAMPLE).unwrap();
        let profile = with_numbers(&sample, &numbers);
        let merged = Profile::merge([("a", profile.clone()), ("b", sample)]).unwrap();
        prop_assert!(merged.render(Format::Trace, &RenderOptions::default()).is_ok());
        for cause in merged.since(&profile).functions[0].causes.iter().chain(&merged.functions[0].causes) {
            let Some(inside) = &cause.inside else { continue };
            prop_assert_eq!(inside.unseen + inside.stacks.iter().map(|stack| stack.time).sum::<u64>(), cause.total);
        }
    }

    #[test]
    fn no_string_overflows_the_terminal(strings in prop::collection::vec(string(), 1..12), width in 100..140usize) {
        let mut profile = profile_of(SAMPLE, &strings, &[1_500]);
        profile.functions.iter_mut().for_each(|function| function.unit = "ns".to_owned());
        let report = text::render(&profile, &at_width(width));
        prop_assert!(report.lines().all(|line| line.width() <= width), "{}", report);
    }
}
