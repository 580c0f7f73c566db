//! A diff as text, Markdown and JSON.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::{Change, Diff, Shift};
use crate::{escape, json, units};

const HEADINGS: [&str; 6] = ["function", "calls", "p50", "p90", "p99", "max"];

impl Diff {
    /// The same fields as this type has.
    pub fn to_json(&self) -> String {
        json::to_string(self)
    }

    /// A table for a pull request, with the real shifts in bold.
    pub fn to_markdown(&self) -> String {
        let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let mut text = format!("{}\n", self.summary());
        if !self.changes.is_empty() {
            text += &format!("\n{}|---|--:|--:|--:|--:|--:|\n", row(HEADINGS.map(String::from).into()));
            text.extend(self.changes.iter().map(|change| row(change.cells(literal, |cell| format!("**{cell}**")))));
        }
        self.worst_calls().fold(text, |text, line| format!("{text}\n{}\n", literal(&line)))
    }

    fn summary(&self) -> String {
        match self.changes.len() {
            0 => format!("No change beyond noise in {}.", units::counted(self.unchanged, "function")),
            changed => format!(
                "{} changed beyond noise, and {} did not.",
                units::counted(changed, "function"),
                units::count(self.unchanged)
            ),
        }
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
        if self.changes.is_empty() {
            return Ok(());
        }
        let changes = self
            .changes
            .iter()
            .map(|change| change.cells(|text| escape(text).into_owned(), |cell| format!("{cell} !")));
        let rows: Vec<Vec<String>> = [HEADINGS.map(String::from).into()].into_iter().chain(changes).collect();
        let widths: Vec<_> =
            (0..HEADINGS.len()).map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0)).collect();
        for row in &rows {
            let line: String = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("  {cell}{}", " ".repeat(width - cell.width())))
                .collect();
            write!(formatter, "\n{}", line.trim_end())?;
        }
        writeln!(formatter, "\n  ! More than noise.")?;
        self.worst_calls().try_for_each(|line| write!(formatter, "\n{}\n", escape(&line)))
    }
}

impl Change {
    fn cells(&self, quote: impl Fn(&str) -> String, stress: impl Fn(String) -> String) -> Vec<String> {
        let cell = |&Shift { figure, old, new, significant }: &Shift| {
            let show =
                |value: Option<u64>| {
                    quote(&value.map_or("-".into(), |value| {
                        units::cost(value, if figure == "calls" { "" } else { &self.unit })
                    }))
                };
            let change = old
                .zip(new)
                .filter(|&(old, new)| significant && old > 0 && new > 0)
                .map(|(old, new)| new as f64 / old as f64 * 100.0 - 100.0);
            let text = if old == new { show(new) } else { format!("{} → {}", show(old), show(new)) };
            if significant {
                stress(text + &change.map(|percent| format!(" ({percent:+.0}%)")).unwrap_or_default())
            } else {
                text
            }
        };
        [quote(&self.name)].into_iter().chain(self.figures.iter().map(cell)).collect()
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
