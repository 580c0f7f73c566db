//! Words the best of the templates that led to text.

use std::collections::HashSet;

use slowcall_profile::units::counted;
use slowcall_profile::{Function, escape};

use super::findings::{self, Finding};

const MOST_EXAMPLES: usize = 3;
/// A line gets no further example that would take it past this.
const WIDTH: usize = 110;

/// The latest texts that differ: one, and as many more as there is room for.
fn examples(texts: &[&str], room: usize) -> String {
    let mut shown = HashSet::new();
    let mut latest = texts.iter().rev().copied().filter(|text| shown.insert(*text)).take(MOST_EXAMPLES);
    let mut line = latest.next().unwrap_or_default().to_owned();
    for text in latest {
        let longer = format!("{line}, {text}");
        if longer.chars().count() > room {
            return line + ", ...";
        }
        line = longer;
    }
    line
}

pub fn for_function(function: &Function) -> String {
    let mut calls = Vec::from_iter(&function.worst);
    calls.sort_by_key(|call| call.started);
    let descriptions: Vec<_> = calls.iter().map(|call| call.description.as_str()).collect();
    let findings = findings::best(&descriptions);

    let name = escape(&function.name);
    let watched = counted(calls.len() as u64, "call");
    let Some(best) = findings.first() else {
        return format!("{name}: no text within three pointers of its arguments, in {watched}\n");
    };
    let width = findings.iter().map(|finding| finding.template.len()).max().unwrap_or(0);
    let mut text = format!("{name}: {watched} watched\n");
    for finding in &findings {
        let start = format!("  {:width$}  {:>9}  ", finding.template, counted(finding.texts.len() as u64, "call"));
        text += &format!("{start}{}\n", examples(&finding.texts, WIDTH.saturating_sub(start.len())));
    }
    if !findings.iter().any(Finding::varies) {
        text += "None of these differed between calls. Give the program varied work, or watch another function.\n";
        // A constant that far from the arguments is the program's, and not the call's.
        if best.loads() > 1 {
            return text;
        }
    }
    text + &format!("Try: --describe '{name}: {}'\n", best.template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn examples_are_the_latest_that_differ() {
        assert_eq!(examples(&["a", "b", "c", "d", "d"], 80), "d, c, b");
    }

    #[test]
    fn an_example_is_left_out_rather_than_cut() {
        assert_eq!(examples(&["earlier", "latest"], 4), "latest, ...");
    }
}
