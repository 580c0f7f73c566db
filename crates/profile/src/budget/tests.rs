use super::{Budget, Verdict};
use crate::model::{Function, Profile, Role, WorstCall};

/// `lookup` has 999 calls of 1 µs and one of 5 ms.
fn profile() -> Profile {
    let mut lookup =
        Function { name: "lookup".to_owned(), calls: 1000, min: 1000, max: 5_000_000, ..Function::default() };
    lookup.histogram = [[1000, 1000, 999], [5_000_000, 5_000_000, 1]].into_iter().collect();
    lookup.worst.push(WorstCall {
        cost: 5_000_000,
        description: "id=7".to_owned(),
        cause: Some("a lock".to_owned()),
        ..WorstCall::default()
    });
    let mut profile = Profile::default();
    profile.functions.push(lookup);
    profile
}

fn with_lookup(change: impl FnOnce(&mut Function)) -> Profile {
    let mut profile = profile();
    change(&mut profile.functions[0]);
    profile
}

fn never_called() -> Profile {
    with_lookup(|lookup| *lookup = Function { name: "lookup".to_owned(), ..Function::default() })
}

fn check(profile: &Profile, budget: &str) -> Verdict {
    profile.check(&[budget.parse().unwrap()]).unwrap()
}

fn first_breach(profile: &Profile, budget: &str) -> String {
    check(profile, budget).breaches().next().unwrap().message.clone()
}

#[track_caller]
fn assert_refused(budget: &str, expected: &str) {
    let error = budget.parse().and_then(|budget| profile().check(&[budget])).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn a_percentile_ignores_rarer_calls() {
    assert!(check(&profile(), "lookup: p99 < 2us").passed());
}

#[test]
fn an_inclusive_limit_allows_its_own_value() {
    assert!(check(&profile(), "lookup: max <= 5ms").passed());
}

#[test]
fn a_strict_limit_forbids_its_own_value() {
    assert_eq!(first_breach(&profile(), "lookup: max < 5ms"), "max of lookup is 5.00 ms");
}

#[test]
fn a_breach_by_cost_shows_the_worst_call_and_its_cause() {
    let report = check(&profile(), "lookup: max < 1ms").to_string();
    assert!(report.contains("worst call: 5.00 ms  id=7\n          why: a lock\n"), "{report}");
}

#[test]
fn a_breach_by_count_blames_no_call() {
    assert_eq!(check(&profile(), "lookup: calls < 10").breaches().next().unwrap().call, None);
}

#[test]
fn an_alias_matches() {
    assert!(check(&with_lookup(|lookup| lookup.aliases.push("find".to_owned())), "find: max < 1s").passed());
}

#[test]
fn a_pattern_may_hold_colons() {
    assert!(check(&with_lookup(|lookup| lookup.name = "shop::find".to_owned()), "shop::find: max < 1s").passed());
}

#[test]
fn a_glob_leaves_out_idle_functions() {
    let message = first_breach(&with_lookup(|lookup| lookup.role = Role::Idle), "look*: max < 1s");
    assert!(message.contains("no function in the profile matches"), "{message}");
}

#[test]
fn a_function_that_was_not_called_fails() {
    assert_eq!(first_breach(&never_called(), "lookup: max < 1s"), "never measured: lookup was not called");
}

#[test]
fn a_function_that_was_not_called_keeps_a_ban_on_calls() {
    assert!(check(&never_called(), "lookup: calls == 0").passed());
}

#[test]
fn a_function_with_no_timed_call_fails() {
    let mut profile = never_called();
    profile.functions[0].calls = 3;
    profile.functions[0].untimed = 3;
    assert!(first_breach(&profile, "lookup: max < 1s").contains("no call of lookup was timed"));
}

#[test]
fn a_time_needs_a_unit() {
    assert_refused("lookup: max < 5", "has no unit");
}

#[test]
fn a_size_does_not_limit_a_time() {
    assert_refused("lookup: max < 5M", "has the wrong unit");
}

#[test]
fn an_unknown_figure_is_named() {
    assert_refused("lookup: p101 < 5ms", "`p101` is not a figure");
}

#[test]
fn a_budget_needs_a_sign() {
    assert_refused("lookup: max 5ms", "it has no <");
}

#[test]
fn a_budget_displays_as_it_can_be_written() {
    assert_eq!("lookup:P99<2 ms".parse::<Budget>().unwrap().to_string(), "lookup: p99 < 2 ms");
}

#[cfg(feature = "budget-files")]
mod file {
    use super::*;

    fn read(toml: impl AsRef<[u8]>) -> Vec<String> {
        Budget::from_toml("b.toml", toml).unwrap().iter().map(Budget::to_string).collect()
    }

    fn refusal(toml: &str) -> String {
        Budget::from_toml("b.toml", toml).unwrap_err().to_string()
    }

    #[test]
    fn budgets_keep_the_order_of_their_lines() {
        assert_eq!(
            read("[b]\nmax = '1s'\ncalls = '> 2'\n[a]\ncalls = 3"),
            ["b: max <= 1s", "b: calls > 2", "a: calls <= 3"]
        );
    }

    #[test]
    fn latin_1_is_read() {
        assert_eq!(read(b"[a]\nmax = '2\xb5s'"), ["a: max <= 2µs"]);
    }

    #[test]
    fn an_error_names_its_line() {
        assert!(refusal("[a]\n\nmax = '2 parsecs'").starts_with("b.toml, line 3: `parsecs` is not a unit"));
    }

    #[test]
    fn an_empty_file_is_refused() {
        assert!(refusal("").starts_with("b.toml: it has no budgets"));
    }
}
