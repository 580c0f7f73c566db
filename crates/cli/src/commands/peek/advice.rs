//! Ranks the templates that led to text, and words the best of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use slowcall_profile::units::counted;
use slowcall_profile::{Function, escape};

const MOST_TEMPLATES: usize = 10;
const MOST_EXAMPLES: usize = 3;

/// A template, and the text that it gave in each call where it gave any.
struct Finding<'a> {
    template: &'a str,
    texts: Vec<&'a str>,
}

impl Finding<'_> {
    /// What describes a call is there every time, differs from call to call, and is not far from an argument.
    /// The lowest rank is the best.
    fn rank(&self, calls: usize) -> impl Ord + use<> {
        let is_rare = self.texts.len() * 2 < calls;
        let variety = self.texts.iter().collect::<HashSet<_>>().len().ilog2();
        let loads = self.template.matches('[').count();
        let argument = self.template.split_once("arg").and_then(|(_, rest)| rest.bytes().next());
        (is_rare, Reverse(variety), Reverse(self.texts.len()), loads, argument, self.template.len())
    }

    /// The latest texts that differ.
    fn examples(&self) -> String {
        let mut shown = HashSet::new();
        let latest = self.texts.iter().rev().copied().filter(|text| shown.insert(*text));
        latest.take(MOST_EXAMPLES).collect::<Vec<_>>().join(", ")
    }
}

/// The best findings in the descriptions of some calls. Each line of one holds a template, a tab and a text.
fn best_findings<'a>(descriptions: &[&'a str]) -> Vec<Finding<'a>> {
    let mut by_template = BTreeMap::<&str, Vec<&str>>::new();
    for line in descriptions.iter().flat_map(|description| description.lines()) {
        if let Some((template, text)) = line.split_once('\t') {
            by_template.entry(template).or_default().push(text);
        }
    }
    let mut findings: Vec<_> = by_template.into_iter().map(|(template, texts)| Finding { template, texts }).collect();
    findings.sort_by_cached_key(|finding| finding.rank(descriptions.len()));
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.texts.clone()));
    findings.truncate(MOST_TEMPLATES);
    findings
}

pub fn for_function(function: &Function) -> String {
    let mut calls = Vec::from_iter(&function.worst);
    calls.sort_by_key(|call| call.started);
    let descriptions: Vec<_> = calls.iter().map(|call| call.description.as_str()).collect();
    let findings = best_findings(&descriptions);

    let name = escape(&function.name);
    let Some(best) = findings.first() else {
        return format!("{name}: no text within three pointers of its arguments, in {} calls\n", calls.len());
    };
    let width = findings.iter().map(|finding| finding.template.len()).max().unwrap_or(0);
    let mut text = format!("{name}: {} watched\n", counted(calls.len() as u64, "call"));
    for finding in &findings {
        let count = counted(finding.texts.len() as u64, "call");
        text += &format!("  {:width$}  {count:>9}  {}\n", finding.template, finding.examples());
    }
    text + &format!("Try: --describe '{name}: {}'\n", best.template)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranked<'a>(descriptions: &[&'a str]) -> Vec<&'a str> {
        best_findings(descriptions).iter().map(|finding| finding.template).collect()
    }

    #[test]
    fn text_that_varies_comes_before_text_that_does_not() {
        assert_eq!(ranked(&["arg0\tsame\narg1\ta", "arg0\tsame\narg1\tb"]), ["arg1", "arg0"]);
    }

    #[test]
    fn text_that_is_seldom_there_comes_last() {
        let descriptions = ["arg0\ta\narg1\tx", "arg0\tb\narg1\tx", "arg1\tx", "arg1\tx", "arg1\tx"];
        assert_eq!(ranked(&descriptions), ["arg1", "arg0"]);
    }

    #[test]
    fn of_two_ways_to_the_same_texts_only_the_shorter_is_kept() {
        assert_eq!(ranked(&["[[arg0]]\ta\n[arg1]\ta"]), ["[arg1]"]);
    }

    #[test]
    fn examples_are_the_latest_that_differ() {
        assert_eq!(Finding { template: "", texts: vec!["a", "b", "c", "d", "d"] }.examples(), "d, c, b");
    }
}
