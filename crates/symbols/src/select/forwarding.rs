//! Keeps counts exact where one call passes through several symbols of the same name.

use std::collections::HashMap;

use super::candidate::{Candidate, Candidates, Named};
use super::function::Entry;
use crate::module::{Module, Target};

/// Even unoptimised, adjusting `this` and passing the arguments on takes fewer bytes than this. A longer thunk holds a
/// copy of the body, and any call in it to the function is recursion.
const LONGEST_FORWARDING_THUNK: u64 = 160;

/// The entries of the function `name`, which has these candidates, and apart from them the old versions that call those.
pub(super) fn entries(module: &Module, name: &str, candidates: &Candidates) -> (Vec<Entry>, Vec<Entry>) {
    let variants: HashMap<&[u8], u64> = (candidates.values().filter(|_| is_constructor_or_destructor(name)))
        .flat_map(|candidate| &candidate.symbols)
        .map(|named| (named.name.origin.as_bytes(), named.symbol.address))
        .collect();
    // Either version of a function may adapt its arguments and call the other.
    let (old, current): (Vec<u64>, Vec<u64>) =
        candidates.keys().partition(|address| is_old_version(&candidates[address], name));
    let calls = |from: u64, to: u64| references(module, from, &candidates[&from]).contains(&Target::Address(to));

    let mut entries = Vec::new();
    let mut old_versions = Vec::new();
    for (&address, candidate) in candidates {
        if is_forwarding_thunk(module, address, candidates) {
            continue;
        }
        let all = |test: fn(&Named) -> bool| !candidate.symbols.is_empty() && candidate.symbols.iter().all(test);
        let entry = Entry {
            address,
            indirect: all(|named| named.is_indirect()),
            reshaped: all(|named| named.name.suffix.reshaped || named.is_thunk()),
            part: all(|named| named.name.suffix.part)
                || !variants.is_empty() && candidate.symbols.iter().any(|named| has_outer_variant(named, &variants)),
        };
        if !old.contains(&address) {
            entries.push(entry);
        } else if current.iter().any(|&other| !is_thunk(&candidates[&other]) && calls(address, other)) {
            old_versions.push(entry);
        } else {
            let is_called = current.iter().any(|&other| calls(other, address));
            entries.push(Entry { part: entry.part || is_called, ..entry });
        }
    }
    (entries, old_versions)
}

fn references<'a>(module: &'a Module, address: u64, candidate: &Candidate) -> Vec<Target<'a>> {
    module.references(address, candidate.symbols.first().map_or(0, |named| named.symbol.size))
}

fn is_old_version(candidate: &Candidate, name: &str) -> bool {
    let mut versions =
        candidate.symbols.iter().filter(|named| named.symbol.exported && named.name.readable == name).peekable();
    versions.peek().is_some() && versions.all(|named| named.symbol.superseded)
}

fn is_thunk(candidate: &Candidate) -> bool {
    !candidate.symbols.is_empty() && candidate.symbols.iter().all(Named::is_thunk)
}

fn is_forwarding_thunk(module: &Module, address: u64, candidates: &Candidates) -> bool {
    let candidate = &candidates[&address];
    let is_body = |target: &Target| match target {
        Target::Address(target) => candidates.get(target).is_some_and(|candidate| !is_thunk(candidate)),
        Target::Import(_) => false,
    };
    candidates.len() > 1
        && is_thunk(candidate)
        && candidate.symbols[0].symbol.size <= LONGEST_FORWARDING_THUNK
        && references(module, address, candidate).iter().any(is_body)
}

fn is_constructor_or_destructor(name: &str) -> bool {
    let mut segments = name.rsplit("::");
    segments.next().is_some_and(|last| last.starts_with('~') || Some(last) == segments.next())
}

/// The deleting destructor `D0` calls `D1`, which may call `D2`, which may call `D4`; constructors do the same from
/// `C1`. Any of them may hold an inlined copy instead, so none can be left out.
fn has_outer_variant(named: &Named, variants: &HashMap<&[u8], u64>) -> bool {
    let raw = named.name.origin.as_bytes();
    (1..raw.len()).filter(|&at| matches!(raw[at - 1..=at], [b'C' | b'D', b'1'..=b'4'])).any(|at| {
        (b'0'..raw[at]).any(|digit| {
            let outer = [&raw[..at], &[digit], &raw[at + 1..]].concat();
            variants.get(outer.as_slice()).is_some_and(|&address| address != named.symbol.address)
        })
    })
}
