//! Judges which of the templates that led to text would tell calls apart.

use std::collections::{BTreeMap, HashSet};

const MOST_FINDINGS: usize = 6;
/// What scores less than this share of the best is noise.
const LEAST_SHARE: f64 = 0.4;
/// Each load makes it likelier that a text is a neighbour's, or left over from another call.
const PER_LOAD: f64 = 0.85;
/// Each later argument is likelier to be a register that the function does not take.
const PER_ARGUMENT: f64 = 0.95;
/// From this length on, a text that never changes may well be a request that was repeated.
const SENTENCE: f64 = 24.0;

/// A template, and the quoted text that it gave in each call where it gave any.
pub struct Finding<'a> {
    pub template: &'a str,
    pub texts: Vec<&'a str>,
}

impl Finding<'_> {
    pub fn varies(&self) -> bool {
        self.variety() > 1
    }

    fn variety(&self) -> usize {
        self.texts.iter().collect::<HashSet<_>>().len()
    }

    /// The template up to its type.
    fn pointer(&self) -> &str {
        self.template.split(':').next().unwrap_or_default()
    }

    /// The argument's index, and then the offsets.
    fn way(&self) -> Vec<u32> {
        let number = |step: &str| step.trim_start_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0);
        let (argument, offsets) =
            self.pointer().split_at(self.pointer().find(['+', ']']).unwrap_or(self.pointer().len()));
        [argument].into_iter().chain(offsets.split_terminator(']')).map(number).collect()
    }

    /// From 0 to 1. What describes a call is there every time, reads as words, varies, and is near an argument.
    fn score(&self, calls: usize) -> f64 {
        let legible_share = self.texts.iter().map(|text| legibility(text)).sum::<f64>() / calls as f64;
        let variety = match self.variety() {
            1 => 0.3 * (unquoted(self.texts[0]).len() as f64 / SENTENCE).min(1.0).sqrt(),
            2 => 0.7,
            _ => 1.0,
        };
        legible_share * variety * PER_LOAD.powi(self.loads() as i32) * PER_ARGUMENT.powi(self.way()[0] as i32)
    }

    pub fn loads(&self) -> usize {
        self.pointer().matches('[').count()
    }

    /// Whether it tells nothing that `better` does not.
    fn repeats(&self, better: &Self) -> bool {
        self.pointer() == better.pointer() || self.mostly_copies(better)
    }

    /// A copy may be only a tail of the text, or a buffer of several lines that holds it.
    fn mostly_copies(&self, better: &Self) -> bool {
        let copies = |text: &str, known: &str| known.ends_with(text) || (text.contains("\\n") && text.contains(known));
        let is_copy = |text: &&&str| better.texts.iter().any(|known| copies(unquoted(text), unquoted(known)));
        self.texts.iter().filter(is_copy).count() * 4 >= self.texts.len() * 3
    }

    /// Whether both are columns of one table, such as a name and its help, so that `better` always tells the other.
    fn is_implied_by(&self, better: &Self) -> bool {
        let loads = self.loads();
        let is_same_record = loads >= 2 && loads == better.loads() && self.way()[..loads] == better.way()[..loads];
        let pairs: HashSet<_> = better.texts.iter().zip(&self.texts).collect();
        let recurs = better.varies() && better.variety() * 2 <= better.texts.len();
        is_same_record && recurs && self.texts.len() == better.texts.len() && pairs.len() == better.variety()
    }
}

fn unquoted(text: &str) -> &str {
    let text = text.strip_suffix("...").unwrap_or(text);
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

/// From 0 to 1: how much a quoted text looks like words, names and paths, rather than a protocol's buffer or a number.
fn legibility(text: &str) -> f64 {
    let mut characters = unquoted(text).chars();
    let mut weights = Vec::new();
    let mut has_letters = false;
    while let Some(character) = characters.next() {
        has_letters |= character.is_alphabetic();
        weights.push(match character {
            // A line break, a tab or a stray byte.
            '\\' if !matches!(characters.next(), Some('"' | '\\')) => -2.0,
            _ if character.is_alphanumeric() || " /._-".contains(character) => 1.0,
            _ => 0.5,
        });
    }
    let mean = weights.iter().sum::<f64>() / weights.len().max(1) as f64;
    mean.max(0.1) * if has_letters { 1.0 } else { 0.5 }
}

/// The best findings in the descriptions of some calls, the best first. Each line of a description holds a template,
/// a tab and a text.
pub fn best<'a>(descriptions: &[&'a str]) -> Vec<Finding<'a>> {
    let mut by_template = BTreeMap::<&str, Vec<&str>>::new();
    for line in descriptions.iter().flat_map(|description| description.lines()) {
        if let Some((template, text)) = line.split_once('\t') {
            by_template.entry(template).or_default().push(text);
        }
    }
    let findings = by_template.into_iter().map(|(template, texts)| Finding { template, texts });
    let mut scored: Vec<_> = findings.map(|finding| (finding.score(descriptions.len()), finding)).collect();
    let top = scored.iter().map(|&(score, _)| score).fold(0.0, f64::max);
    scored.retain(|&(score, _)| score >= top * LEAST_SHARE);

    let mut best = Vec::new();
    while best.len() < MOST_FINDINGS
        && let Some(finding) = take_next(&mut scored)
    {
        let implied: Vec<_> = scored.extract_if(.., |(_, other)| other.is_implied_by(&finding)).collect();
        let told = || implied.iter().map(|(_, implied)| implied).chain([&finding]);
        scored.retain(|(_, other)| !told().any(|told| other.repeats(told)));
        best.push(finding);
    }
    best
}

/// Scores are rough, so of those that are close to the highest it takes the one in the earliest field.
fn take_next<'a>(scored: &mut Vec<(f64, Finding<'a>)>) -> Option<Finding<'a>> {
    const CLOSE: f64 = 0.96;
    let top = scored.iter().map(|&(score, _)| score).reduce(f64::max)?;
    let close = scored.iter().enumerate().filter(|(_, (score, _))| *score >= top * CLOSE);
    let (index, _) = close.min_by_key(|(_, (_, finding))| (finding.way(), finding.template.len()))?;
    Some(scored.swap_remove(index).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each column is a value and its text in each call, which is empty where it had none.
    fn ranked<const CALLS: usize>(columns: &[(&str, [&str; CALLS])]) -> Vec<String> {
        let description = |call: usize| {
            let found = columns.iter().filter(|(_, texts)| !texts[call].is_empty());
            found.map(|(value, texts)| format!("{{{value}:str}}\t{:?}\n", texts[call])).collect::<String>()
        };
        let descriptions: Vec<_> = (0..CALLS).map(description).collect();
        let best = best(&descriptions.iter().map(String::as_str).collect::<Vec<_>>());
        best.iter().map(|finding| finding.pointer()[1..].to_owned()).collect()
    }

    #[test]
    fn constant_text_is_dropped_where_other_text_varies() {
        assert_eq!(ranked(&[("arg0", ["same"; 3]), ("[arg1]", ["one", "two", "six"])]), ["[arg1]"]);
    }

    #[test]
    fn where_nothing_varies_a_sentence_comes_before_a_tag() {
        let columns = [("arg0", ["TAG"; 2]), ("[arg0+8]", ["select name from orders"; 2])];
        assert_eq!(ranked(&columns)[0], "[arg0+8]");
    }

    #[test]
    fn text_that_is_seldom_there_is_dropped() {
        let columns =
            [("arg0", ["one", "two", "", "", "", "", "", ""]), ("arg1", ["a", "b", "c", "d", "e", "f", "g", "h"])];
        assert_eq!(ranked(&columns), ["arg1"]);
    }

    #[test]
    fn words_come_before_a_buffer_that_varies_more() {
        let buffers = ["*1\r\n$3\r\none\r\n", "*1\r\n$3\r\ntwo\r\n", "*1\r\n$3\r\nsix\r\n"];
        assert_eq!(ranked(&[("arg0", buffers), ("[[arg0+8]]", ["get", "set", "get"])])[0], "[[arg0+8]]");
    }

    #[test]
    fn a_query_of_several_lines_comes_before_a_name_that_is_further_away() {
        let queries = ["select amount, customer\nfrom orders where id is null", "select 1", "select 2"];
        assert_eq!(ranked(&[("[arg0+80]", queries), ("[[arg0]]", ["one", "two", "six"])])[0], "[arg0+80]");
    }

    #[test]
    fn of_two_ways_to_the_same_texts_only_the_shorter_is_kept() {
        assert_eq!(ranked(&[("[[arg0]]", ["one", "two"]), ("[arg1]", ["one", "two"])]), ["[arg1]"]);
    }

    #[test]
    fn the_tail_of_a_better_text_is_dropped() {
        assert_eq!(ranked(&[("arg0", ["say one", "say two"]), ("arg1", ["one", "two"])]), ["arg0"]);
    }

    #[test]
    fn a_buffer_that_holds_a_better_text_is_dropped() {
        let buffers = ["fetch the first one\nand more", "fetch the second one\nand more"];
        assert_eq!(ranked(&[("arg0", ["first", "second"]), ("arg1", buffers)]), ["arg0"]);
    }

    #[test]
    fn a_names_help_is_dropped() {
        let columns =
            [("[[arg0]]", ["get", "set", "get", "set"]), ("[[arg0]+8]", ["reads", "writes", "reads", "writes"])];
        assert_eq!(ranked(&columns), ["[[arg0]]"]);
    }

    #[test]
    fn a_names_help_is_dropped_by_any_way_to_it() {
        let help = ["reads", "writes", "reads", "writes"];
        let columns = [("[[arg0]]", ["get", "set", "get", "set"]), ("[[arg0]+8]", help), ("[[arg0+8]+8]", help)];
        assert_eq!(ranked(&columns), ["[[arg0]]"]);
    }

    #[test]
    fn of_equals_the_earlier_field_comes_first() {
        let columns = [("[arg0+104]", ["one", "two"]), ("[arg0+16]", ["six", "ten"])];
        assert_eq!(ranked(&columns), ["[arg0+16]", "[arg0+104]"]);
    }
}
