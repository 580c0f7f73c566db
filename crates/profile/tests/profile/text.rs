use insta::assert_snapshot;
use slowcall_profile::text::{Options, render};
use slowcall_profile::{InFlight, Inlined, Kind, Profile, Sampling, Skipped, Sort};

use crate::fixtures::{add_function, add_path, at_width, build, large, late_sample, run_of, sample, strings};

fn one_function() -> Profile {
    let mut profile = run_of(&["sqlite3", "shop.db"]);
    let scan = "\"SELECT customer, sum(price) FROM orders WHERE note LIKE '%gift%' GROUP BY customer ORDER BY 2 DESC\"";
    let worst = [(412_000_000, scan), (3_100_000, "\"COMMIT\""), (48_000, "\"INSERT INTO orders VALUES (?, ?, ?)\"")];
    add_function(&mut profile, "sqlite3_step", 120_433, 5_200, &worst);
    add_path(&mut profile, &[0], 120_433, 1_041_000_000, 1_041_000_000);
    profile
}

#[test]
fn one_function_has_no_tree() {
    assert_snapshot!(render(&one_function(), &at_width(80)));
}

#[test]
fn every_section() {
    assert_snapshot!(render(&sample(), &at_width(100)));
}

#[test]
fn a_narrow_terminal() {
    assert_snapshot!(render(&sample(), &at_width(72)));
}

#[test]
fn causes_and_stacks_at_80_columns() {
    assert_snapshot!(render(&late_sample(), &at_width(80)));
}

#[test]
fn causes_and_stacks_at_120_columns() {
    assert_snapshot!(render(&late_sample(), &at_width(120)));
}

#[test]
fn no_width_breaks_a_file_and_line() {
    let whole = late_sample().to_string();
    for width in 60..140 {
        let report = render(&late_sample(), &at_width(width));
        for location in ["request_handler.cpp:23", "table_compaction.cpp:17", "hash table.c:88", "hash table.c:91"] {
            assert_eq!(report.matches(location).count(), whole.matches(location).count(), "{report}");
        }
    }
}

#[test]
fn causes_past_the_first_five_are_counted() {
    let mut profile = late_sample();
    profile.functions[1].causes = vec![profile.functions[1].causes[0].clone(); 6];
    assert!(profile.to_string().contains("... and 3 more causes (`slowcall report --top 8` shows all)"));
}

#[test]
fn thousands_of_functions_make_a_short_report() {
    assert_snapshot!(render(&large(1_300, 5_000), &at_width(100)));
}

#[test]
fn nothing_recorded() {
    assert_eq!(Profile::default().to_string(), "slowcall: no calls\n");
}

#[test]
fn namesakes_samplers_wide_names_and_processes() {
    let mut profile = run_of(&["sh", "-c", "cargo run --release -- --config /etc/shop/production.toml"]);
    add_function(&mut profile, "read", 900, 2_000, &[(7_000_000, "fd=3")]).module = "libc.so.6".into();
    add_function(&mut profile, "read", 1, 0, &[(3_000_000, "")]).worst[0].pid = 71;
    add_function(&mut profile, "注文::処理", 52, 9_000, &[(80_000, "")]).per_poll = true;
    let long = "shop::storage::backend::postgres::ConnectionPool::acquire_with_timeout";
    let allocating = add_function(&mut profile, long, 40, 512, &[(3 << 20, "rows=90000"), (4096, "rows=12")]);
    allocating.sampler = "malloc-bytes".into();
    allocating.unit = "bytes".into();
    allocating.worst[0].path = strings(&["main", "a", "b", "walk", "walk", "walk", "c", "d", long]);
    assert_snapshot!(render(&profile, &at_width(100)));
}

#[test]
fn sampling_only_frames() {
    let mut profile = build(|profile: &mut Profile| {
        profile.sampling = Some(build(|sampling: &mut Sampling| (sampling.interval, sampling.ticks) = (2_000_000, 25)));
    });
    for name in ["import-orders", "parse", "store"] {
        let frame = add_function(&mut profile, name, 0, 0, &[]);
        frame.kind = Kind::Frame;
        frame.module = String::new();
        frame.calls = 500;
        frame.untimed = 500;
        frame.untimed_reasons.insert("sampling_only".into(), 500);
    }
    for (ids, samples) in [(&[0][..], 1), (&[0, 1], 4), (&[0, 2], 20)] {
        add_path(&mut profile, ids, 500, 0, 0).samples = samples;
    }
    assert_snapshot!(render(&profile, &at_width(80)));
}

#[test]
fn a_killed_server_with_caveats() {
    let mut profile = run_of(&["./server"]);
    profile.exit_status = Some(137);
    add_function(&mut profile, "serve", 0, 0, &[]).calls = 1;
    let walk = add_function(&mut profile, "walk", 9_000, 700, &[]);
    walk.untimed = 310;
    walk.untimed_reasons.extend([("too_deep".to_owned(), 300), ("from_the_future".to_owned(), 7)]);
    add_function(&mut profile, "shop::price", 0, 0, &[]).inlined = Some(build(|inlined: &mut Inlined| {
        inlined.copies = 9;
        inlined.hint = "Mark it #[inline(never)] to keep every call.".into();
        inlined.into = (0..7).map(|index| format!("shop::total{index}")).collect();
    }));
    add_path(&mut profile, &[0], 1, 0, 0);
    let mut ids = vec![0];
    for depth in 0..14 {
        ids.push(1);
        add_path(&mut profile, &ids, 600, 6_300_000 - depth * 450_000, 450_000);
    }
    profile.in_flight.push(build(|call: &mut InFlight| {
        call.path = strings(&["serve", "walk"]);
        call.elapsed = 1_100_000_000;
        call.arguments = vec![0x5583_a0c0, 3];
    }));
    for index in 0..9 {
        let reason = ["It is shorter than a jump, with no padding nearby. Profile its callers.", "It never returns."];
        profile.skipped.push(build(|skipped: &mut Skipped| {
            skipped.name = format!("tiny{index}");
            skipped.reason = reason[index / 8].into();
        }));
    }
    assert_snapshot!(render(&profile, &at_width(80)));
}

#[test]
fn colour_only_adds_escape_sequences() {
    let plain = render(&sample(), &at_width(80));
    let mut options = at_width(80);
    options.color = true;
    let coloured = render(&sample(), &options);
    let stripped: String =
        coloured.split('\x1b').map(|part| part.split_once('m').map_or("", |(_, text)| text)).collect();
    assert!(!plain.contains('\x1b'));
    assert_eq!(stripped, plain);
}

#[test]
fn without_a_width_a_description_stays_on_one_line() {
    let profile = one_function();
    assert!(profile.to_string().contains(&profile.functions[0].worst[0].description));
}

#[test]
fn sort_and_top_choose_the_rows() {
    let options = build(|options: &mut Options| (options.sort, options.top) = (Sort::Calls, Some(1)));
    let report = render(&sample(), &options);
    assert!(report.lines().nth(3).unwrap().starts_with("  hash "), "{report}");
    assert_eq!(report.matches("Worst call").count(), 1);
    assert!(report.contains("... and 2 more functions (`slowcall report --top 3` shows all)"), "{report}");
}

#[test]
fn a_caller_is_marked_when_timing_its_callees_rivals_its_total() {
    let is_marked = |callee_calls| {
        let mut profile = run_of(&[]);
        add_function(&mut profile, "outer", 1, 1_000_000, &[]);
        add_function(&mut profile, "inner", callee_calls, 20, &[]);
        add_path(&mut profile, &[0, 0, 1], callee_calls, 20 * callee_calls, 20 * callee_calls);
        profile.to_string().contains("~1.00 ms")
    };
    assert!(is_marked(9_000));
    assert!(!is_marked(7_000));
}

#[test]
fn top_shows_everything_in_a_very_large_profile() {
    let profile = Profile::from_json(large(10_000, 100_000).to_json()).unwrap();
    let report = render(&profile, &build(|options: &mut Options| options.top = Some(100_000)));
    assert!(!report.contains("--top"));
    assert_eq!(report.matches("Worst calls of").count(), 5_000);
    assert_eq!(report.split_once("Call tree\n").unwrap().1.lines().count(), 1 + 100_000);
}

#[test]
fn a_very_deep_path_needs_neither_a_deep_stack_nor_long_lines() {
    let mut profile = one_function();
    add_path(&mut profile, &vec![0; 50_000], 1, 5, 5);
    let report = render(&profile, &build(|options: &mut Options| options.top = Some(usize::MAX)));
    assert!(report.ends_with("[50000] sqlite3_step\n"));
    assert!(report.lines().all(|line| line.len() < 200));
}
