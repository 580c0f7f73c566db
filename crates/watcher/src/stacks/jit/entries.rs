//! What a perf map says is at each address. Its lines are `START SIZE NAME`, with the numbers in hexadecimal.

use std::collections::BTreeMap;
use std::sync::Arc;

/// Past this, the older half is forgotten.
const MOST_ENTRIES: usize = 1 << 18;
/// The same, for the bytes of their names.
const MOST_NAME_BYTES: usize = 32 << 20;
/// No function is so large.
const LARGEST_CODE: u64 = 1 << 30;

#[derive(Default)]
pub struct Entries {
    /// No two overlap.
    by_start: BTreeMap<u64, Entry>,
    added: u64,
    name_bytes: usize,
    /// Some were dropped for their number.
    pub has_forgotten: bool,
}

struct Entry {
    end: u64,
    name: Arc<str>,
    /// How many were added before it.
    serial: u64,
}

impl Entries {
    /// Passes over a line that is not an entry.
    pub fn add_line(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        let Some((start, end, name)) = parse(&line) else { return };
        // Code is freed as a whole, so nothing is left of an entry that a later one overlaps.
        while let Some((&earlier, _)) = self.by_start.range(..end).next_back().filter(|(_, entry)| entry.end > start) {
            self.name_bytes -= self.by_start.remove(&earlier).map_or(0, |entry| entry.name.len());
        }
        self.by_start.insert(start, Entry { end, name: name.into(), serial: self.added });
        self.added += 1;
        self.name_bytes += name.len();
        if self.by_start.len() > MOST_ENTRIES || self.name_bytes > MOST_NAME_BYTES {
            self.forget_older_half();
        }
    }

    pub fn name_at(&self, address: u64) -> Option<&Arc<str>> {
        let (_, entry) = self.by_start.range(..=address).next_back()?;
        (address < entry.end).then_some(&entry.name)
    }

    fn forget_older_half(&mut self) {
        let mut serials: Vec<_> = self.by_start.values().map(|entry| entry.serial).collect();
        let (_, &mut median, _) = serials.select_nth_unstable(self.by_start.len() / 2);
        self.by_start.retain(|_, entry| entry.serial >= median);
        self.name_bytes = self.by_start.values().map(|entry| entry.name.len()).sum();
        self.has_forgotten = true;
    }
}

fn parse(line: &str) -> Option<(u64, u64, &str)> {
    let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok();
    let (start, rest) = line.split_once(' ')?;
    let (size, name) = rest.split_once(' ')?;
    let start = number(start)?;
    let size = number(size).filter(|size| (1..=LARGEST_CODE).contains(size))?;
    let name = Some(name.trim()).filter(|name| !name.is_empty())?;
    Some((start, start.checked_add(size)?, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(lines: &[&str]) -> Entries {
        let mut entries = Entries::default();
        lines.iter().for_each(|line| entries.add_line(line.as_bytes()));
        entries
    }

    fn names<const N: usize>(entries: &Entries, addresses: [u64; N]) -> [Option<&str>; N] {
        addresses.map(|address| entries.name_at(address).map(|name| &**name))
    }

    #[test]
    fn an_entry_covers_just_its_bytes() {
        let entries = entries(&["0x100 0x10 a b"]);
        assert_eq!(names(&entries, [0xff, 0x100, 0x10f, 0x110]), [None, Some("a b"), Some("a b"), None]);
    }

    #[test]
    fn a_later_entry_ends_all_that_it_overlaps() {
        let entries = entries(&["100 10 a", "110 10 b", "120 10 c", "108 10 new"]);
        assert_eq!(names(&entries, [0x100, 0x110, 0x11f, 0x120]), [None, Some("new"), None, Some("c")]);
    }

    #[test]
    fn a_line_that_is_no_entry_changes_nothing() {
        let bad = ["", "100", "100 10", "100 10  ", "100 0 x", "x 10 x", "ffffffffffffffff 2 x", "0 ffffffffff x"];
        assert_eq!(names(&entries(&[&["100 10 a"], &bad[..]].concat()), [0x100]), [Some("a")]);
    }

    #[test]
    fn the_oldest_entries_make_room() {
        let mut entries = Entries::default();
        (0..=MOST_ENTRIES).rev().for_each(|start| entries.add_line(format!("{start:x} 1 a").as_bytes()));
        assert_eq!(names(&entries, [MOST_ENTRIES as u64, 0]), [None, Some("a")]);
    }
}
