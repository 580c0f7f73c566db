//! What the report leaves out, and what it says in the place of that.

use super::{Options, render};
use crate::example_runs::{calls_in, watched};
use crate::examples::{MS, call, runnable};
use crate::model::{CallPath, Function, Moment, Profile, Role, WorstCall};

fn in_full(profile: &Profile) -> String {
    render(profile, &Options { top: Some(20), ..Options::default() })
}

#[test]
fn a_worst_call_does_not_repeat_the_cause_of_an_earlier_one() {
    let profile = watched([calls_in("a:1", 1, 100), calls_in("b:2", 1, 90), calls_in("a:1", 1, 80)].concat());
    let report = profile.to_string();
    assert!(report.contains("80x  (same cause as #1)\n") && report.contains("89.0 ms running in b"), "{report}");
    assert!(in_full(&profile).contains("79.0 ms running in a"));
}

#[test]
fn a_slight_cause_is_left_out_unless_it_names_code() {
    let preempted = WorstCall { cost: 5 * MS, ..call(vec![runnable(5)]) };
    let report = watched([calls_in("a:1", 5, 100), calls_in("b:2", 1, 4), vec![preempted]].concat()).to_string();
    assert!(report.contains("running in b") && report.contains("... and 1 more cause"), "{report}");
}

/// `handle` calls `lookup`, and each has one late call. That of `lookup` is on this thread.
fn nested(tid: u32) -> Profile {
    let mut profile = watched(calls_in("lookup:1 handle:2", 1, 100));
    let mut inner = Function { id: 1, name: "lookup".to_owned(), ..profile.functions[0].clone() };
    for call in inner.kept_calls_mut() {
        call.path.push("lookup".to_owned());
        call.tid = tid;
    }
    inner.max -= 1;
    profile.functions.push(inner);
    profile
}

#[test]
fn a_delay_of_two_functions_has_one_cause() {
    let report = nested(0).to_string();
    assert!(report.contains("nearly all in lookup (#1)") && !report.contains("lookup: 1 of"), "{report}");
}

#[test]
fn a_delay_of_two_functions_has_its_stacks_shown_once() {
    assert_eq!([nested(0), nested(7)].map(|profile| profile.to_string().matches("spent").count()), [1, 2]);
}

#[test]
fn a_delay_of_another_thread_has_its_own_cause() {
    assert!(nested(7).to_string().contains("lookup: 1 of 1,000 calls was late"));
}

#[test]
fn a_regular_cause_has_its_period() {
    let mut profile = watched(calls_in("a:1", 5, 100));
    let moment = |beat: u64| Moment { started: beat * 2000 * MS, cost: 100 * MS, ..Moment::default() };
    profile.functions[0].causes[0].moments = (0..5).map(moment).collect();
    assert!(profile.to_string().contains("5 calls, every 2.00 s, max 100 ms"));
}

/// `handle` with a wait of each of these lengths, in milliseconds.
fn with_waits(lengths: &[u64]) -> Profile {
    let mut profile = watched(calls_in("a:1", 1, 1000));
    let row = |path: &[&str], ids: &[u32], total| CallPath {
        path: path.iter().map(|&name| name.to_owned()).collect(),
        ids: ids.iter().copied().map(Some).collect(),
        total,
        ..CallPath::default()
    };
    profile.paths.push(row(&["handle"], &[0], profile.functions[0].total));
    for (length, id) in lengths.iter().zip(1..) {
        let name = format!("wait{id}");
        let total = length * MS;
        profile.paths.push(row(&["handle", &name], &[0, id], total));
        profile.functions.push(Function {
            id,
            name,
            role: Role::Wait,
            calls: 1,
            total,
            max: total,
            ..Function::default()
        });
    }
    profile
}

#[test]
fn waits_that_can_explain_nothing_have_no_rows() {
    let profile = with_waits(&[900, 1, 1, 1]);
    assert_eq!([profile.to_string().contains("wait1"), profile.to_string().contains("wait2")], [true, false]);
    assert!(in_full(&profile).contains("wait2"));
}

#[test]
fn a_tree_that_would_repeat_the_table_is_left_out() {
    let profile = with_waits(&[900]);
    assert_eq!([profile.to_string(), in_full(&profile)].map(|report| report.contains("Call tree")), [false, true]);
}

#[test]
fn a_suggested_command_names_the_file() {
    let report = render(&with_waits(&[]), &Options { file: "my run.json".to_owned(), ..Options::default() });
    assert!(report.contains("`slowcall report 'my run.json' --call handle:1`"), "{report}");
}
