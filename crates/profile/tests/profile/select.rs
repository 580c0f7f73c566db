use slowcall_profile::{Profile, Sort};

use crate::fixtures::{add_function, add_path, run_of, sample};

fn names(profile: &Profile) -> Vec<&str> {
    profile.functions.iter().map(|function| function.name.as_str()).collect()
}

#[test]
fn each_key_ranks_by_its_own_figure() {
    let mut profile = run_of(&[]);
    add_function(&mut profile, "idle", 0, 0, &[]);
    for name in ["max", "p99", "total", "self", "calls"] {
        let function = add_function(&mut profile, name, 1, 1, &[]);
        *match name {
            "max" => &mut function.max,
            "p99" => &mut function.p99,
            "total" => &mut function.total,
            "self" => &mut function.self_time,
            _ => &mut function.calls,
        } = 9;
    }
    for key in ["max", "p99", "total", "self", "calls"] {
        profile.sort_functions(key.parse().unwrap());
        assert_eq!((names(&profile)[0], names(&profile)[5]), (key, "idle"));
    }
}

#[test]
fn an_unknown_key_is_refused_with_the_known_ones() {
    let error = "mean".parse::<Sort>().unwrap_err();
    assert_eq!(error.to_string(), "can't sort by `mean`; use max, p99, total, self or calls");
}

#[test]
fn costs_in_other_units_are_not_compared_with_times() {
    let mut profile = run_of(&[]);
    add_function(&mut profile, "allocates", 1, 1 << 40, &[]).unit = "bytes".into();
    add_function(&mut profile, "waits", 1, 5, &[]);
    profile.sort_functions(Sort::Max);
    assert_eq!(names(&profile), ["waits", "allocates"]);
}

#[test]
fn after_sorting_ids_are_indexes_and_still_name_the_same_functions() {
    let mut profile = sample();
    profile.sort_functions(Sort::Calls);
    assert_eq!(names(&profile), ["hash", "lookup", "request", "rehash"]);
    assert!(profile.functions.iter().zip(0..).all(|(function, index)| function.id == index));
    assert_eq!(profile.paths[2].ids, [Some(2), Some(1), Some(0)]);
    assert_eq!(profile.threads[0].functions[0].id, 2);
}

fn filtered_to_lookup() -> Profile {
    let mut profile = sample();
    add_path(&mut profile, &[0, 2], 1, 5, 5);
    profile.retain_functions(|function| function.name == "lookup");
    profile
}

#[test]
fn a_filter_keeps_the_way_to_a_function_and_what_is_under_it() {
    let profile = filtered_to_lookup();
    assert_eq!(names(&profile), ["lookup"]);
    let paths: Vec<_> = profile.paths.iter().map(|path| (&path.ids[..], path.total)).collect();
    let expected =
        [(&[None][..], 9_120_000_000), (&[None, Some(0)], 1_121_000_000), (&[None, Some(0), None], 16_983_000)];
    assert_eq!(paths, expected);
}

#[test]
fn a_filter_drops_calls_in_flight_elsewhere() {
    assert!(filtered_to_lookup().in_flight.is_empty());
}

#[test]
fn a_filter_drops_other_functions_from_threads() {
    let profile = filtered_to_lookup();
    assert_eq!(profile.threads[1].functions.iter().map(|share| share.max).collect::<Vec<_>>(), [200_081_000]);
}

#[test]
fn a_filtered_profile_can_be_saved_and_read() {
    let profile = filtered_to_lookup();
    assert_eq!(Profile::from_json(profile.to_json()).unwrap(), profile);
}

#[test]
fn a_filter_keeps_calls_in_flight_under_a_function() {
    let mut profile = sample();
    profile.in_flight[0].path.push("lookup".into());
    profile.retain_functions(|function| function.name == "request");
    assert_eq!(profile.in_flight.len(), 1);
}

#[test]
fn a_filter_tells_namesakes_apart() {
    let mut profile = run_of(&[]);
    add_function(&mut profile, "read", 1, 5, &[]);
    add_function(&mut profile, "read", 2, 5, &[]).module = "libc.so.6".into();
    add_path(&mut profile, &[0], 1, 5, 5);
    add_path(&mut profile, &[1], 2, 10, 10);
    profile.retain_functions(|function| function.module == "libc.so.6");
    assert_eq!(profile.paths.iter().map(|path| path.calls).collect::<Vec<_>>(), [2]);
}

#[test]
fn a_filter_leaves_only_the_causes_of_its_functions() {
    let mut profile = crate::fixtures::late_sample();
    profile.retain_functions(|function| function.name == "lookup");
    let report = profile.to_string();
    assert!(report.contains("Cause of 1 late call,"), "{report}");
    assert!(!report.contains("table_lock"), "{report}");
}
