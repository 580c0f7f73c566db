//! Joins pieces of source files.

use std::collections::BTreeMap;

use crate::model::Source;

/// In one profile.
pub(crate) const MOST_PIECES: usize = 4096;

/// In order of file and line, with those that overlap or touch made one. A file of which two pieces disagree is left out.
pub(crate) fn joined(pieces: Vec<Source>) -> Vec<Source> {
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for piece in pieces {
        by_file.entry(piece.file.clone()).or_default().push(piece);
    }
    by_file.into_values().filter_map(of_one_file).flatten().take(MOST_PIECES).collect()
}

fn of_one_file(mut pieces: Vec<Source>) -> Option<Vec<Source>> {
    pieces.sort_by_key(|piece| piece.first_line);
    let mut joined = Vec::<Source>::new();
    for piece in pieces {
        let offset_in = |last: &Source| (piece.first_line - last.first_line) as usize;
        let Some(last) = joined.last_mut().filter(|last| offset_in(last) <= last.lines.len()) else {
            joined.push(piece);
            continue;
        };
        let shared = &last.lines[offset_in(last)..];
        if shared.iter().zip(&piece.lines).any(|(one, other)| one != other) {
            return None;
        }
        let shared = shared.len();
        last.lines.extend(piece.lines.into_iter().skip(shared));
    }
    Some(joined)
}
