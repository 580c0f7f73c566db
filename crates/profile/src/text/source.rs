//! The source lines that a profile has saved around its causes.

use std::collections::BTreeMap;

use super::page::{Cell, Columns, GAP, Page, Style};
use crate::explain::Line;
use crate::model::Profile;
use crate::names::file_name;
use crate::shorten::shorten;

/// How many lines are shown on either side of one that a cause names.
const MARGIN: u32 = 3;
const MOST_UNDER_CAUSE: usize = 3;
/// Generated code can have a whole program on a line.
const LONGEST_LINE: usize = 200;
const TAB: &str = "    ";

fn text_of(profile: &Profile, file: &str, number: u32) -> Option<String> {
    let mut sources = profile.sources.iter().filter(|source| source.file == file);
    let text = sources.find_map(|source| source.lines.get(number.checked_sub(source.first_line)? as usize))?;
    Some(text.trim_end().replace('\t', TAB))
}

/// Each of the lines that `why` names, after its `FILE:LINE`.
pub(super) fn write_named(page: &mut Page, indent: usize, profile: &Profile, why: &str, lines: &[Line]) {
    let row = |line: &Line| {
        let location = format!("{}:{}", file_name(&line.file), line.number);
        let is_named = [',', ')'].iter().any(|end| why.contains(&format!("{location}{end}")));
        let text = text_of(profile, &line.file, line.number).filter(|text| is_named && !text.is_empty())?;
        Some(([Cell::left(Style::Dim, &location)], shorten(text.trim_start(), LONGEST_LINE)))
    };
    let rows: Vec<_> = lines.iter().filter_map(row).take(MOST_UNDER_CAUSE).collect();
    let columns = Columns::fitting(rows.iter().map(|(cells, _)| &cells[..]));
    for (cells, text) in &rows {
        let hang = page.cells(indent, &columns, cells);
        page.flow(hang, Style::Name, text);
        page.end_line();
    }
}

/// The lines around these, file by file.
pub(super) fn write_around(page: &mut Page, profile: &Profile, lines: &[Line]) {
    let mut files: Vec<&str> = Vec::new();
    for line in lines {
        if !files.contains(&line.file.as_str()) {
            files.push(&line.file);
        }
    }
    for file in files {
        let is_saved = |line: &&Line| line.file == file && text_of(profile, file, line.number).is_some();
        let named: Vec<_> = lines.iter().filter(is_saved).map(|line| line.number).collect();
        let around = named.iter().flat_map(|number| number.saturating_sub(MARGIN)..=number.saturating_add(MARGIN));
        let texts: BTreeMap<_, _> = around.filter_map(|at| Some((at, text_of(profile, file, at)?))).collect();
        if !texts.is_empty() {
            page.heading(&format!("Source of {file}"));
            write_file(page, &texts, &named);
        }
    }
}

fn write_file(page: &mut Page, texts: &BTreeMap<u32, String>, named: &[u32]) {
    let indent_of = |text: &String| text.len() - text.trim_start_matches(' ').len();
    let shared_indent = texts.values().filter(|text| !text.is_empty()).map(indent_of).min().unwrap_or(0);
    let digits = texts.keys().last().map_or(0, |last| last.to_string().len());
    let mut previous = None;
    for (&number, text) in texts {
        if previous.replace(number).is_some_and(|previous| previous + 1 < number) {
            page.paragraph(2 * GAP, Style::Dim, "...");
        }
        let (mark, style) = if named.contains(&number) { ('>', Style::Warning) } else { (' ', Style::Plain) };
        page.advance(GAP);
        page.flow(GAP, Style::Dim, &format!("{mark} {number:digits$}"));
        page.advance(GAP);
        page.flow(3 * GAP + digits, style, &shorten(text.get(shared_indent..).unwrap_or_default(), LONGEST_LINE));
        page.end_line();
    }
}
