//! The source lines around those that a profile's causes name. Nothing here opens a file.

mod named;
mod pieces;
mod text;

use std::collections::HashSet;

pub use self::named::{NamedLine, files, lacking};
pub(crate) use self::pieces::{MOST_PIECES, joined};
use crate::model::{Profile, Source};

/// A larger file is not read, in bytes. SQLite in one file has about 9 MB.
pub const LARGEST_FILE: u64 = 16 << 20;
/// How many lines are kept on either side of a named one.
const AROUND: usize = 4;

/// Adds the lines around these from the contents of a file, unless that is evidently another than the one that ran:
/// it lacks one of the lines, or differs from those that the profile has already.
pub fn add(profile: &mut Profile, file: &str, numbers: &[u32], contents: &[u8]) {
    let Some(text) = text::decode(contents) else { return };
    let lines: Vec<_> = text::lines(&text).collect();
    let lines_of = |first_line: u32, count| {
        let lines = lines.iter().skip((first_line as usize).saturating_sub(1)).take(count);
        lines.map(|line| text::tidy(line)).collect::<Vec<_>>()
    };
    let has_lines = numbers.iter().all(|&number| (1..=lines.len()).contains(&(number as usize)));
    let mut saved = profile.sources.iter().filter(|piece| piece.file == file);
    if !has_lines || saved.any(|piece| piece.lines != lines_of(piece.first_line, piece.lines.len())) {
        return;
    }
    let piece = |&number: &u32| {
        let first_line = number.saturating_sub(AROUND as u32).max(1);
        let lines = lines_of(first_line, (number - first_line) as usize + 1 + AROUND);
        Source { file: file.to_owned(), first_line, lines }
    };
    profile.sources.extend(numbers.iter().map(piece));
    profile.sources = joined(std::mem::take(&mut profile.sources));
}

/// Drops the pieces that hold no line of any call that is left in the profile.
pub(crate) fn prune(profile: &mut Profile) {
    if profile.sources.is_empty() {
        return;
    }
    let places: HashSet<_> = named::frames(profile).filter_map(|frame| frame.file.as_ref().zip(frame.line)).collect();
    let is_wanted = |piece: &Source| {
        let mut numbers = (piece.first_line..=u32::MAX).take(piece.lines.len());
        numbers.any(|number| places.contains(&(&piece.file, number)))
    };
    profile.sources = profile.sources.iter().filter(|piece| is_wanted(piece)).cloned().collect();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example_runs::{calls_in, watched};

    const FILE: &str = "/src/shop.c";

    fn numbered(word: &str) -> Vec<u8> {
        (1..=30).flat_map(|number| format!("{word} {number}\n").into_bytes()).collect()
    }

    fn with_source(frames: &str, word: &str) -> Profile {
        let mut profile = watched(calls_in(frames, 1, 100));
        let numbers: Vec<_> = lacking(&profile).iter().map(|line| line.number).collect();
        add(&mut profile, FILE, &numbers, &numbered(word));
        profile
    }

    fn first_and_last(profile: &Profile) -> Vec<[&str; 2]> {
        profile.sources.iter().map(|piece| [&*piece.lines[0], &*piece.lines[piece.lines.len() - 1]]).collect()
    }

    fn merged(one: Profile, other: Profile) -> Profile {
        Profile::merge([("one", one), ("other", other)]).unwrap()
    }

    #[test]
    fn pieces_end_with_the_file_and_join_where_they_meet() {
        let mut profile = Profile::default();
        add(&mut profile, FILE, &[29, 2, 11], &numbered("line"));
        assert_eq!(first_and_last(&profile), [["line 1", "line 15"], ["line 25", "line 30"]]);
    }

    #[test]
    fn a_file_that_lacks_a_named_line_gives_none() {
        let mut profile = Profile::default();
        add(&mut profile, FILE, &[2, 31], &numbered("line"));
        assert_eq!(profile.sources, []);
    }

    #[test]
    fn a_file_that_differs_from_the_saved_lines_gives_none() {
        let mut profile = with_source("f:5", "old");
        add(&mut profile, FILE, &[25], &numbered("new"));
        assert_eq!(first_and_last(&profile), [["old 1", "old 9"]]);
    }

    #[test]
    fn a_saved_line_is_not_lacking() {
        assert_eq!(lacking(&with_source("f:5", "line")), []);
    }

    #[test]
    fn a_merge_joins_the_pieces_that_agree() {
        let profile = merged(with_source("f:5", "line"), with_source("f:8", "line"));
        assert_eq!(first_and_last(&profile), [["line 1", "line 12"]]);
    }

    #[test]
    fn a_merge_drops_a_file_whose_pieces_disagree() {
        assert_eq!(merged(with_source("f:5", "old"), with_source("f:8", "new")).sources, []);
    }

    #[test]
    fn a_function_that_is_filtered_out_takes_its_lines_along() {
        let mut profile = with_source("f:5", "line");
        profile.retain_functions(|_| true);
        assert_eq!(profile.sources.len(), 1);
        profile.retain_functions(|_| false);
        assert_eq!(profile.sources, []);
    }
}
