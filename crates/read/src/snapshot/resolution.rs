//! Says when the clock is too coarse for the calls that it timed.

use slowcall_profile::Function;

use crate::time::Nanoseconds;

/// A time of fewer ticks can be wrong by more than a twentieth.
const FEWEST_TICKS: u64 = 20;
const MOST_NAMED: usize = 3;

/// The note for those of the functions whose usual call is too short for a clock with this tick.
pub(super) fn note<'a>(tick: Nanoseconds, functions: impl Iterator<Item = &'a Function>) -> Option<String> {
    let is_short = |function: &&Function| function.calls > function.untimed && function.p50 < FEWEST_TICKS * tick.0;
    let names: Vec<_> = functions.filter(is_short).map(|function| function.name.as_str()).collect();
    let (named, others) = names.split_at(names.len().min(MOST_NAMED));
    let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    (!named.is_empty()).then(|| {
        format!(
            "This CPU's counter ticks every {} ns, which is too slowly to time one usual call of {}{more}. \
             Totals and long calls are still right.",
            tick.0,
            named.join(", ")
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(name: &str, calls: u64, p50: u64) -> Function {
        let mut function = Function::default();
        (function.name, function.calls, function.p50) = (name.to_owned(), calls, p50);
        function
    }

    #[test]
    fn only_timed_calls_of_a_few_ticks_are_named() {
        let functions = [function("quick", 9, 40), function("long", 9, 800), function("unused", 0, 0)];
        let note = note(Nanoseconds(40), functions.iter()).unwrap();
        assert!(note.contains("every 40 ns, which is too slowly to time one usual call of quick. "), "{note}");
    }

    #[test]
    fn long_calls_get_no_note() {
        assert_eq!(note(Nanoseconds(40), [function("long", 9, 800)].iter()), None);
    }

    #[test]
    fn many_names_are_counted() {
        let functions = ["a", "b", "c", "d", "e"].map(|name| function(name, 1, 0));
        assert!(note(Nanoseconds(40), functions.iter()).unwrap().contains("of a, b, c and 2 more."));
    }
}
