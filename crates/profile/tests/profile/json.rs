use std::fs::{self, File};

use serde_json::{Value, json};
use slowcall_profile::{Kind, LoadError, MAX_SIZE, Outcome, ParseError, Profile};

use crate::fixtures::{SAMPLE, SLICED_SAMPLE, sample};

fn refusal(json: impl AsRef<[u8]>) -> ParseError {
    Profile::from_json(json).unwrap_err()
}

#[test]
fn the_saved_sample_of_format_1_is_read() {
    let profile = sample();
    let lookup = &profile.functions[1];
    assert_eq!((lookup.kind, lookup.calls, lookup.self_time), (Kind::Hook, 1_000_000, 1_104_000_000));
    assert_eq!(lookup.worst[1].outcome, Outcome::Unwound);
    assert_eq!(profile.functions[2].worst[0].arguments, [0x7ffd_5c0e_21a0, 10, u64::MAX, 0]);
    assert_eq!(profile.paths[3].ids, [None]);
}

#[test]
fn the_saved_sample_of_format_2_is_read_and_written_whole() {
    let saved = include_str!("../data/format-2.json");
    let profile = Profile::from_json(saved).unwrap();
    let kinds: Vec<_> = profile.functions.iter().map(|function| (function.kind, function.calls)).collect();
    assert_eq!(kinds, [(Kind::Span, 4000), (Kind::Stall, 4000)]);
    let parse = |json| serde_json::from_str::<Value>(json).unwrap();
    assert_eq!(parse(&profile.to_json()), parse(saved));
}

#[test]
fn the_saved_sample_with_slices_and_sources_is_read_and_written_whole() {
    let profile = Profile::from_json(SLICED_SAMPLE).unwrap();
    let cause = &profile.functions[0].causes[0];
    let holder = cause.worst.as_ref().unwrap().waited_for.as_ref().unwrap();
    assert_eq!((cause.moments.len(), holder.slices.len(), profile.sources[0].first_line), (3, 18, 40));
    let parse = |json| serde_json::from_str::<Value>(json).unwrap();
    assert_eq!(parse(&profile.to_json()), parse(SLICED_SAMPLE));
}

#[test]
fn what_is_written_has_the_names_and_values_of_the_sample() {
    let parse = |json| serde_json::from_str::<Value>(json).unwrap();
    let written = sample().to_json();
    assert_eq!(parse(&written), parse(SAMPLE));
    assert_eq!(written.lines().filter(|line| line.starts_with(r#"    {"id":"#)).count(), 4);
}

#[test]
fn an_empty_profile_has_every_list() {
    insta::assert_snapshot!(Profile::default().to_json(), @r#"
    {
      "format": 1,
      "command": [],
      "host": "",
      "started": 0,
      "duration": 0,
      "notes": [],
      "misuse": {},
      "functions": [],
      "paths": [],
      "in_flight": [],
      "skipped": [],
      "threads": []
    }
    "#);
}

#[test]
fn unknown_fields_are_ignored() {
    let extended = SAMPLE.replace(r#""calls":"#, r#""later":{"a":[1.5]},"calls":"#).replacen('{', r#"{"x":1,"#, 1);
    assert_eq!(Profile::from_json(extended).unwrap(), sample());
}

#[test]
fn files_as_windows_saves_them_mean_the_same() {
    let text = SAMPLE.replace("build-7", "büro-😀").replace('\n', "\r\n");
    let expected = Profile::from_json(&text).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("profile.json");
    for text in [format!("\u{feff}{text}"), text] {
        let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            fs::write(&path, bytes).unwrap();
            assert_eq!(Profile::load(&path).unwrap(), expected);
        }
    }
}

#[test]
fn a_file_cut_anywhere_is_called_cut_off() {
    let whole = SAMPLE.replace("build-7", r"büro\u0085");
    for length in 1..whole.trim_end().len() {
        assert_eq!(refusal(&whole.as_bytes()[..length]), ParseError::CutOff, "at {length}");
    }
}

#[test]
fn an_empty_file_is_called_empty() {
    for empty in ["", " \r\n", "\u{feff}"] {
        assert_eq!(refusal(empty), ParseError::Empty);
    }
}

#[test]
fn another_kind_of_file_is_called_foreign() {
    let foreign =
        ["\x7fELF", "main;f 3\n", "[1]", "{}", r#"{"traceEvents":[]}"#, r#"{"format":"png"}"#, r#"{"format":1}"#];
    for foreign in foreign {
        assert_eq!(refusal(foreign), ParseError::Foreign, "{foreign}");
    }
}

#[test]
fn a_higher_format_is_refused_by_its_number_whatever_else_changed() {
    assert_eq!(refusal(SAMPLE.replace(r#""format": 1"#, r#""format": 3"#)), ParseError::NewerFormat(3));
    assert_eq!(
        refusal(r#"{"functions": "moved", "format": 17}"#).to_string(),
        "it has format 17, and this slowcall reads up to format 2; use a newer slowcall"
    );
}

#[test]
fn damage_is_located() {
    let cases = [
        ("/functions/1/id", json!(0), "two functions have the id 0"),
        ("/paths/1/ids/1", json!(9), "paths[1] uses the id 9, which no function has"),
        ("/paths/1/ids", json!([0]), "paths[1] does not have one id for each name"),
        ("/paths/0/path", json!([]), "paths[0] has no names"),
        ("/threads/1/functions/0/id", json!(9), "threads[1] uses the id 9, which no function has"),
        ("/functions/0/calls", json!(-1), "expected u64 at line 1"),
        ("/functions/2/worst/0/arguments/0", json!("12"), "not a 64-bit hex number"),
        ("/functions/0/kind", json!("\x1b[2J".repeat(5000)), r"unknown variant `\x1b[2J"),
    ];
    for (pointer, value, expected) in cases {
        let mut json: Value = serde_json::from_str(SAMPLE).unwrap();
        *json.pointer_mut(pointer).unwrap() = value;
        let message = refusal(json.to_string()).to_string();
        assert!(message.starts_with("it is damaged") && message.contains(expected) && message.len() < 500, "{message}");
    }
}

#[test]
fn a_directory_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    assert!(matches!(Profile::load(directory.path()), Err(LoadError::Directory(_))));
}

#[test]
fn a_missing_file_is_named_safely() {
    let directory = tempfile::tempdir().unwrap();
    let missing = Profile::load(directory.path().join("no\x1bne")).unwrap_err().to_string();
    assert!(missing.contains(r"no\x1bne: there is no such file"), "{missing}");
}

#[test]
fn a_huge_file_is_refused_with_the_limit() {
    let directory = tempfile::tempdir().unwrap();
    let huge = directory.path().join("huge");
    File::create(&huge).unwrap().set_len(MAX_SIZE + 1).unwrap();
    assert!(Profile::load(&huge).unwrap_err().to_string().contains("huge: it is over the limit of 1 GiB"));
}

#[cfg(unix)]
#[test]
fn an_endless_device_is_refused_by_its_first_bytes() {
    assert!(matches!(Profile::load("/dev/zero"), Err(LoadError::Parse(_, ParseError::Foreign))));
}

fn damage_to_late_sample(change: impl FnOnce(&mut Profile)) -> String {
    let mut profile = crate::fixtures::late_sample();
    change(&mut profile);
    Profile::from_json(profile.to_json()).unwrap_err().to_string()
}

#[test]
fn too_many_causes_are_refused() {
    let error = damage_to_late_sample(|profile| profile.functions[1].causes = vec![Default::default(); 257]);
    assert!(error.contains("functions[1] has over 256 causes"), "{error}");
}

#[test]
fn too_many_stacks_are_refused() {
    let error = damage_to_late_sample(|profile| {
        profile.functions[0].worst[0].waited_for.as_mut().unwrap().stacks = vec![Default::default(); 1025];
    });
    assert!(error.contains("a call in functions[0] has over 1024 stacks"), "{error}");
}

#[test]
fn too_deep_a_stack_is_refused() {
    let error = damage_to_late_sample(|profile| {
        profile.in_flight[0].stuck.as_mut().unwrap().frames = vec![Default::default(); 65_537];
    });
    assert!(error.contains("in_flight[0] has a stack of over 65536 frames"), "{error}");
}

#[test]
fn an_unknown_id_in_a_causes_example_is_refused() {
    let error = damage_to_late_sample(|profile| {
        let child = crate::fixtures::build(|child: &mut slowcall_profile::Child| child.id = Some(99));
        profile.functions[1].causes[0].worst.as_mut().unwrap().children.push(child);
    });
    assert!(error.contains("a call in functions[1] uses the id 99"), "{error}");
}

#[test]
fn a_slice_of_a_stack_that_is_not_there_is_refused() {
    let error = damage_to_late_sample(|profile| {
        let slice = crate::fixtures::build(|slice: &mut slowcall_profile::Slice| slice.stack = 99);
        profile.functions[0].worst[0].waited_for.as_mut().unwrap().slices.push(slice);
    });
    assert!(error.contains("a call in functions[0] has a slice of stacks[99], which is not there"), "{error}");
}

#[test]
fn too_many_slices_are_refused() {
    let error = damage_to_late_sample(|profile| {
        profile.functions[0].worst[0].inside.as_mut().unwrap().slices = vec![Default::default(); 4097];
    });
    assert!(error.contains("a call in functions[0] has over 4096 slices"), "{error}");
}

#[test]
fn too_many_moments_are_refused() {
    let error =
        damage_to_late_sample(|profile| profile.functions[1].causes[0].moments = vec![Default::default(); 4097]);
    assert!(error.contains("a cause in functions[1] has over 4096 moments"), "{error}");
}

#[test]
fn too_many_sources_are_refused() {
    let error = damage_to_late_sample(|profile| profile.sources = vec![Default::default(); 4097]);
    assert!(error.contains("it has over 4096 sources"), "{error}");
}
