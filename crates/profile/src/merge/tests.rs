use crate::example_runs::{calls_in, cause_rows, watched};
use crate::examples::{MS, blocked, call};
use crate::model::{CallPath, Function, Group, Profile, Sampling, WorstCall};

/// A function that kept every call, with the costliest given first.
fn sort(costs: &[u64]) -> Function {
    Function {
        name: "sort".to_owned(),
        calls: costs.len() as u64,
        total: costs.iter().sum(),
        min: costs.last().copied().unwrap_or(0),
        max: costs.first().copied().unwrap_or(0),
        histogram: costs.iter().map(|&cost| [cost, cost, 1]).collect(),
        worst: costs.iter().map(|&cost| WorstCall { cost, ..WorstCall::default() }).collect(),
        ..Function::default()
    }
}

fn run(costs: &[u64]) -> Profile {
    let mut profile = Profile::default();
    profile.functions.push(sort(costs));
    profile
}

fn grouped(key: &str, cost: u64) -> Profile {
    let mut profile = run(&[cost]);
    profile.functions[0].groups.push(Group {
        key: key.to_owned(),
        calls: 1,
        total: cost,
        max: cost,
        ..Group::default()
    });
    profile
}

fn merge(first: Profile, second: Profile) -> Profile {
    Profile::merge([("a.json", first), ("b.json", second)]).unwrap()
}

fn merged_function(first: Profile, second: Profile) -> Function {
    merge(first, second).functions.remove(0)
}

fn worst_costs(function: &Function) -> Vec<u64> {
    function.worst.iter().map(|call| call.cost).collect()
}

#[test]
fn counts_and_totals_are_added() {
    let sort = merged_function(run(&[30, 10]), run(&[20]));
    assert_eq!((sort.calls, sort.total), (3, 60));
}

#[test]
fn the_median_comes_from_all_calls() {
    assert_eq!(merged_function(run(&[10]), run(&[90, 80, 70, 60])).p50, 70);
}

#[test]
fn a_run_with_no_calls_does_not_lower_the_minimum() {
    assert_eq!(merged_function(run(&[]), run(&[20])).min, 20);
}

#[test]
fn the_costliest_calls_of_all_runs_are_kept() {
    assert_eq!(worst_costs(&merged_function(run(&[9, 7, 5, 3]), run(&[8, 6, 4]))), [9, 8, 7, 6, 5]);
}

#[test]
fn a_call_that_an_unkept_one_may_outrank_is_left_out() {
    let mut kept_one = run(&[90, 80]);
    kept_one.functions[0].worst.truncate(1);
    assert_eq!(worst_costs(&merged_function(kept_one, run(&[95, 20]))), [95, 90]);
}

#[test]
fn a_call_says_where_it_came_from() {
    let mut second = run(&[20]);
    second.host = "web-2".to_owned();
    assert_eq!(merged_function(run(&[10]), second).worst[0].origin, "web-2:b.json");
}

#[test]
fn a_second_merge_keeps_the_first_origin() {
    let once = merge(run(&[10]), run(&[20]));
    assert_eq!(merged_function(once, run(&[5])).worst[0].origin, "b.json");
}

#[test]
fn a_call_is_compared_with_the_merged_median() {
    assert_eq!(merged_function(run(&[500]), run(&[10, 10])).worst[0].why, "500 ns, 50x the median");
}

#[test]
fn paths_are_joined_whatever_their_ids_were() {
    let with_id = |id| {
        let mut profile = run(&[10]);
        profile.functions[0].id = id;
        profile.paths.push(CallPath {
            path: vec!["sort".to_owned()],
            ids: vec![Some(id)],
            calls: 1,
            ..CallPath::default()
        });
        profile
    };
    let paths = merge(with_id(3), with_id(7)).paths;
    assert_eq!(paths.iter().map(|path| (path.ids[0], path.calls)).collect::<Vec<_>>(), [(Some(0), 2)]);
}

#[test]
fn namesakes_in_different_modules_stay_apart() {
    let mut second = run(&[20]);
    second.functions[0].module = "libc.so.6".to_owned();
    assert_eq!(merge(run(&[10]), second).functions.len(), 2);
}

#[test]
fn groups_with_one_key_are_added() {
    let expected = Group { key: "get".to_owned(), calls: 2, total: 30, max: 20, ..Group::default() };
    assert_eq!(merged_function(grouped("get", 10), grouped("get", 20)).groups, [expected]);
}

#[test]
fn a_group_is_incomplete_if_another_run_has_ungrouped_calls() {
    assert!(!merged_function(grouped("get", 10), run(&[20])).groups[0].complete);
}

#[test]
fn a_note_that_both_runs_have_is_given_once() {
    let mut noted = run(&[10]);
    noted.notes.push("Mind the gap.".to_owned());
    assert_eq!(merge(noted.clone(), noted).notes, ["Mind the gap."]);
}

#[test]
fn different_samplers_are_refused() {
    let mut by_cpu = run(&[20]);
    by_cpu.functions[0].sampler = "cpu".to_owned();
    let error = Profile::merge([("a.json", run(&[10])), ("b.json", by_cpu)]).unwrap_err();
    assert!(error.to_string().contains("the same --sampler"), "{error}");
}

#[test]
fn a_sampled_run_and_an_unsampled_one_are_refused() {
    let mut sampled = run(&[20]);
    sampled.sampling = Some(Sampling { interval: 1_000_000, ticks: 5 });
    let error = Profile::merge([("a.json", run(&[10])), ("b.json", sampled)]).unwrap_err();
    assert!(error.to_string().starts_with("a.json was not sampled but b.json was sampled every 1.00 ms"), "{error}");
}

#[test]
fn causes_are_added_up_and_ranked_anew() {
    let first = watched([calls_in("f:1", 3, 100), calls_in("g:2", 2, 100)].concat());
    let merged = merge(first, watched(calls_in("g:2", 2, 200)));
    assert_eq!(cause_rows(&merged), [("running in g (shop.c:2)", 4, 600), ("running in f (shop.c:1)", 3, 300)]);
}

#[test]
fn late_calls_are_added_up() {
    let late = merged_function(watched(calls_in("f:1", 3, 100)), watched(calls_in("g:2", 2, 200))).late.unwrap();
    assert_eq!((late.calls, late.total, late.unwatched), (5, 700 * MS, 0));
}

#[test]
fn a_causes_example_is_the_costliest_and_says_where_it_came_from() {
    let cause = merged_function(watched(calls_in("f:1", 3, 100)), watched(calls_in("f:1", 1, 200))).causes.remove(0);
    let example = cause.worst.unwrap();
    assert_eq!((cause.max, example.cost, example.origin.as_str()), (200 * MS, 200 * MS, "b.json"));
}

#[test]
fn a_merged_cause_names_no_file_that_only_one_run_read() {
    let read = |file| watched(vec![call(vec![blocked(99, "read", file, "load:3")])]);
    assert_eq!(cause_rows(&merge(read("/a"), read("/b"))), [("waiting in load (shop.c:3), blocked in read", 2, 200)]);
}

#[test]
fn a_cause_that_its_example_no_longer_shows_keeps_its_words() {
    let mut lightened = watched(calls_in("f:1", 3, 100));
    lightened.functions[0].causes[0].worst.as_mut().unwrap().inside = None;
    assert_eq!(cause_rows(&merge(lightened, watched(calls_in("f:1", 1, 100)))), [("running in f (shop.c:1)", 4, 400)]);
}

#[test]
fn the_report_says_how_many_calls_nobody_watched() {
    let mut unwatched = watched(Vec::new());
    unwatched.functions[0].late = None;
    let report = merge(unwatched, watched(calls_in("f:1", 3, 100))).to_string();
    assert!(report.contains("This leaves out 1,000 calls"), "{report}");
}

#[test]
fn runs_that_nobody_watched_have_no_late_calls() {
    assert_eq!(merged_function(run(&[1]), run(&[2])).late, None);
}

#[test]
fn a_merged_cause_has_the_stacks_and_moments_of_both_runs() {
    let cause = merged_function(watched(calls_in("f:1", 3, 100)), watched(calls_in("f:1", 1, 200))).causes.remove(0);
    let inside = cause.inside.unwrap();
    assert_eq!((inside.stacks.len(), inside.stacks[0].time, inside.unseen), (1, 496 * MS, 4 * MS));
    assert_eq!(cause.moments.len(), 4);
}

#[test]
fn a_run_whose_causes_have_no_stacks_adds_unseen_time() {
    let mut old = watched(calls_in("f:1", 1, 200));
    old.functions[0].causes[0].inside = None;
    let cause = merged_function(old, watched(calls_in("f:1", 3, 100))).causes.remove(0);
    assert_eq!(cause.inside.unwrap().unseen, 203 * MS);
}
