//! A diff as text, Markdown and JSON.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::{CauseChange, Change, Diff, Shift};
use crate::escape::escape;
use crate::{json, units};

impl Diff {
    /// The diff as JSON, with the fields of this type.
    pub fn to_json(&self) -> String {
        json::to_string(self)
    }

    /// A table for a pull request, with the real shifts in bold.
    pub fn to_markdown(&self) -> String {
        let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let mut text = format!("{}\n", self.summary());
        if !self.changes.is_empty() {
            let headings = self.headings();
            let alignments = "--:|".repeat(headings.len() - 1);
            text += &format!("\n{}|---|{alignments}\n", row(headings));
            text.extend(self.changes.iter().map(|change| row(change.cells(literal, |cell| format!("**{cell}**")))));
        }
        for cause in &self.causes {
            let heading = literal(&cause.heading());
            text += &format!("\n- **{heading}**: {}  \n  {}\n", literal(&cause.why), literal(&cause.figures()));
        }
        self.remarks().fold(text, |text, line| format!("{text}\n{}\n", literal(&line)))
    }

    fn headings(&self) -> Vec<String> {
        let figures = self.changes.iter().take(1).flat_map(|change| &change.figures).map(|shift| shift.figure);
        ["function"].into_iter().chain(figures).map(String::from).collect()
    }

    fn summary(&self) -> String {
        match self.changes.len() {
            0 if !self.causes.is_empty() => {
                format!(
                    "No count or percentile changed beyond noise in {}.",
                    units::counted(self.unchanged, "function")
                )
            }
            0 => format!("No change beyond noise in {}.", units::counted(self.unchanged, "function")),
            changed => format!(
                "{} changed beyond noise, and {} did not.",
                units::counted(changed, "function"),
                units::count(self.unchanged)
            ),
        }
    }

    fn remarks(&self) -> impl Iterator<Item = String> {
        let not_compared = (!self.causes_not_compared.is_empty()).then(|| {
            format!(
                "The causes of {} were not compared, since the old profile has no data on late calls. \
                 Record it again with this slowcall, and without --inside off.",
                units::counted(self.causes_not_compared.len(), "function")
            )
        });
        self.worst_calls().chain(not_compared)
    }

    fn write_table(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes = self
            .changes
            .iter()
            .map(|change| change.cells(|text| escape(text).into_owned(), |cell| format!("{cell} !")));
        let rows: Vec<Vec<String>> = [self.headings()].into_iter().chain(changes).collect();
        let widest = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max();
        let widths: Vec<_> = (0..).map_while(widest).collect();
        for row in &rows {
            let line: String = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("  {cell}{}", " ".repeat(width - cell.width())))
                .collect();
            write!(formatter, "\n{}", line.trim_end())?;
        }
        writeln!(formatter, "\n  ! More than noise.")
    }

    fn worst_calls(&self) -> impl Iterator<Item = String> {
        let described = self.changes.iter().filter(|change| change.worst.iter().all(|text| !text.is_empty()));
        described
            .map(|Change { name, worst: [old, new], .. }| format!("The worst call of {name} was {old} and is {new}"))
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}", self.summary())?;
        if !self.changes.is_empty() {
            self.write_table(formatter)?;
        }
        for cause in &self.causes {
            let heading = format!("{}: {}", cause.heading(), cause.why);
            write!(formatter, "\n{}\n  {}\n", escape(&heading), escape(&cause.figures()))?;
        }
        self.remarks().try_for_each(|line| write!(formatter, "\n{}\n", escape(&line)))
    }
}

impl Change {
    fn cells(&self, quote: impl Fn(&str) -> String, stress: impl Fn(String) -> String) -> Vec<String> {
        let mut cells = vec![quote(&self.name)];
        for shift in &self.figures {
            let unit = if shift.figure == "calls" { "" } else { &self.unit };
            let show = |value: Option<u64>| quote(&value.map_or("-".into(), |value| units::cost(value, unit)));
            let mut text = show(shift.new);
            if shift.old != shift.new {
                text = format!("{} → {text}", show(shift.old));
            }
            cells.push(if shift.significant { stress(text + &shift.percentage()) } else { text });
        }
        cells
    }
}

impl CauseChange {
    fn heading(&self) -> String {
        format!("{} cause in {}", if self.is_new { "New" } else { "Grown" }, self.name)
    }

    fn figures(&self) -> String {
        let [old, new] = [0, 1].map(|run| {
            let calls = format!("{} of {}", units::count(self.calls[run]), units::counted(self.out_of[run], "call"));
            if self.calls[run] == 0 {
                calls
            } else {
                format!("{} in {calls}", units::cost(self.total[run], &self.unit))
            }
        });
        if self.example.is_empty() {
            format!("{old} → {new}")
        } else {
            format!("{old} → {new}, such as {}", self.example)
        }
    }
}

impl Shift {
    /// Such as ` (+30%)`. Empty unless both figures are above zero.
    fn percentage(&self) -> String {
        match (self.old, self.new) {
            (Some(old @ 1..), Some(new @ 1..)) => format!(" ({:+.0}%)", new as f64 / old as f64 * 100.0 - 100.0),
            _ => String::new(),
        }
    }
}

/// Text that Markdown and the HTML in it show as it is.
fn literal(text: &str) -> String {
    let is_markup = |character: char| character.is_ascii_punctuation() && !",.-=".contains(character);
    escape(text)
        .chars()
        .map(|character| if is_markup(character) { format!("&#{};", u32::from(character)) } else { character.into() })
        .collect()
}
