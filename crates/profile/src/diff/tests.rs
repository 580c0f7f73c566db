use crate::model::{Function, Os, Profile, WorstCall};

const US: u64 = 1_000;
const MS: u64 = 1_000_000;

/// A run of one function, from how many calls had each cost.
fn run(costs: &[(u64, u64)]) -> Profile {
    let mut function = Function { name: "tick".to_owned(), module: "app".to_owned(), ..Function::default() };
    function.histogram = costs.iter().map(|&(count, cost)| [cost, cost, count]).collect();
    function.calls = function.histogram.count();
    function.min = costs.iter().map(|&(_, cost)| cost).min().unwrap();
    function.max = costs.iter().map(|&(_, cost)| cost).max().unwrap();
    let mut profile = Profile::default();
    profile.functions.push(function);
    profile
}

/// Gives the run five worst calls at its greatest cost.
fn with_worst(mut profile: Profile, os: Os) -> Profile {
    let function = &mut profile.functions[0];
    function.worst = vec![WorstCall { cost: function.max, os: Some(os), ..WorstCall::default() }; 5];
    profile
}

fn preempted() -> Os {
    Os { cpu: 2 * US, involuntary_switches: 1, ..Os::default() }
}

fn waited() -> Os {
    Os { cpu: 2 * US, voluntary_switches: 1, ..Os::default() }
}

fn ran(cpu: u64) -> Os {
    Os { cpu, ..Os::default() }
}

fn significant(old: &Profile, new: &Profile) -> Vec<&'static str> {
    let diff = old.diff(new).unwrap();
    let shifts = diff.changes.iter().flat_map(|change| &change.figures);
    shifts.filter(|shift| shift.significant).map(|shift| shift.figure).collect()
}

#[track_caller]
fn assert_unchanged(old: &Profile, new: &Profile) {
    assert_eq!(significant(old, new), [""; 0]);
}

#[test]
fn a_median_that_moved_by_a_third_has_shifted() {
    assert_eq!(significant(&run(&[(1000, 3 * US)]), &run(&[(1000, 4 * US)])), ["p50"]);
}

#[test]
fn a_median_that_moved_by_a_tenth_is_drift() {
    assert_unchanged(&run(&[(1000, 10 * US)]), &run(&[(1000, 11 * US)]));
}

#[test]
fn a_few_calls_prove_nothing() {
    assert_unchanged(&run(&[(5, US)]), &run(&[(5, MS)]));
}

#[test]
fn one_worst_call_is_no_evidence() {
    assert_unchanged(&run(&[(1000, US)]), &run(&[(999, US), (1, 900 * MS)]));
}

#[test]
fn a_count_beyond_chance_has_changed() {
    assert_eq!(significant(&run(&[(1000, US)]), &run(&[(1300, US)])), ["calls"]);
}

#[test]
fn a_count_within_chance_has_not_changed() {
    assert_unchanged(&run(&[(20, US)]), &run(&[(26, US)]));
}

#[test]
fn a_function_that_is_gone_has_changed() {
    assert_eq!(significant(&run(&[(1, US)]), &Profile::default()), ["calls"]);
}

#[test]
fn a_function_in_a_renamed_program_is_the_same() {
    let mut renamed = run(&[(1000, US)]);
    renamed.functions[0].module = "app-2".to_owned();
    assert_eq!(run(&[(1000, US)]).diff(&renamed).unwrap().unchanged, 1);
}

#[test]
fn different_samplers_are_refused() {
    let mut by_cpu = run(&[(1000, US)]);
    by_cpu.functions[0].sampler = "cpu".to_owned();
    assert!(run(&[(1000, US)]).diff(&by_cpu).is_err());
}

#[test]
fn a_table_has_no_tail_columns_unless_a_tail_shifted() {
    let diff = run(&[(1000, 3 * US)]).diff(&run(&[(1000, 4 * US)])).unwrap();
    assert!(diff.to_markdown().contains("| function | calls | p50 | p90 | p99 | max |\n|---|--:|--:|--:|--:|--:|\n"));
}

mod tail {
    use super::*;

    fn quiet() -> Profile {
        run(&[(100_000, 2 * US)])
    }

    fn one_in_200_slower() -> Profile {
        with_worst(run(&[(99_500, 2 * US), (500, 200 * US)]), preempted())
    }

    #[test]
    fn one_call_in_200_that_got_slower_is_seen() {
        assert_eq!(significant(&quiet(), &one_in_200_slower()), ["p99.9"]);
    }

    #[test]
    fn one_call_in_200_that_got_faster_is_seen() {
        assert_eq!(significant(&one_in_200_slower(), &quiet()), ["p99.9"]);
    }

    #[test]
    fn a_shift_gets_its_column() {
        let table = quiet().diff(&one_in_200_slower()).unwrap().to_markdown();
        assert!(table.contains("| p99 | p99.9 | max |\n|---|--:|--:|--:|--:|--:|--:|\n"), "{table}");
    }

    #[test]
    fn a_shift_is_seen_when_preemptions_fill_p999_in_both_runs() {
        let old = with_worst(run(&[(99_880, 2 * US), (120, 4 * MS)]), preempted());
        let new = with_worst(run(&[(99_380, 2 * US), (500, 200 * US), (120, 4 * MS)]), preempted());
        assert_eq!(significant(&old, &new), ["p99.5"]);
    }

    #[test]
    fn preemptions_in_one_run_are_no_shift() {
        let old = run(&[(100_000, 10 * US)]);
        assert_unchanged(&old, &with_worst(run(&[(99_700, 10 * US), (300, 4 * MS)]), preempted()));
    }

    #[test]
    fn interrupts_in_one_run_are_no_shift() {
        assert_unchanged(&quiet(), &with_worst(run(&[(99_700, 2 * US), (300, 30 * US)]), ran(30 * US)));
    }

    #[test]
    fn calls_as_rare_as_preemptions_are_a_shift_if_they_ran() {
        let new = with_worst(run(&[(99_970, 2 * US), (30, 4 * MS)]), ran(4 * MS));
        assert_eq!(significant(&quiet(), &new), ["p99.99"]);
    }

    #[test]
    fn worst_calls_without_system_figures_do_not_outvote_the_others() {
        let mut new = with_worst(run(&[(99_970, 2 * US), (30, 4 * MS)]), ran(4 * MS));
        new.functions[0].worst[..3].iter_mut().for_each(|call| call.os = None);
        assert_eq!(significant(&quiet(), &new), ["p99.99"]);
    }

    #[test]
    fn calls_as_rare_as_preemptions_are_a_shift_if_they_began_to_wait() {
        let new = with_worst(run(&[(99_970, 2 * US), (30, 4 * MS)]), waited());
        assert_eq!(significant(&quiet(), &new), ["p99.99"]);
    }

    #[test]
    fn late_wake_ups_of_a_call_that_always_waits_are_no_shift() {
        let old = with_worst(run(&[(100_000, 60 * US)]), waited());
        assert_unchanged(&old, &with_worst(run(&[(99_700, 60 * US), (300, 4 * MS)]), waited()));
    }

    #[test]
    fn slow_calls_that_both_runs_have_do_not_vouch_for_preemptions() {
        let old = with_worst(run(&[(99_995, 2 * US), (5, 50 * MS)]), ran(50 * MS));
        assert_unchanged(&old, &with_worst(run(&[(99_935, 2 * US), (60, 4 * MS), (5, 50 * MS)]), ran(50 * MS)));
    }

    #[test]
    fn without_system_figures_common_slow_calls_are_a_shift() {
        assert_eq!(significant(&run(&[(20_000, MS)]), &run(&[(19_900, MS), (100, 100 * MS)])), ["p99.9"]);
    }

    #[test]
    fn fewer_than_ten_slow_calls_prove_nothing() {
        assert_unchanged(&run(&[(2000, US)]), &with_worst(run(&[(1991, US), (9, 9 * MS)]), ran(9 * MS)));
    }

    #[test]
    fn a_short_run_that_met_no_rare_call_proves_nothing() {
        let long = with_worst(run(&[(998_000, US), (2000, 9 * MS)]), ran(9 * MS));
        assert_eq!(significant(&run(&[(1000, US)]), &long), ["calls"]);
    }

    #[test]
    fn a_count_has_no_noise_from_the_machine() {
        let mut runs = [run(&[(100_000, 100)]), run(&[(99_980, 100), (20, 1000)])];
        for profile in &mut runs {
            profile.functions[0].unit = "mallocs".to_owned();
        }
        assert_eq!(significant(&runs[0], &runs[1]), ["p99.99"]);
    }
}
