//! Keeps counts exact where one call passes through several symbols of the same name.

use std::collections::HashMap;

use super::{Entry, Named, Site, Sites};
use crate::module::Module;
use crate::references::Target;
use crate::table::Kind;

/// Even unoptimised, adjusting `this` and passing the arguments on takes fewer bytes than this. A longer thunk holds a
/// copy of the body, and any call in it to the function is recursion.
const LONGEST_FORWARDING_THUNK: u64 = 160;

/// The entries of the function `name`, which has these sites, and apart from them the old versions that call those.
pub(super) fn entries(module: &Module, name: &str, sites: &Sites) -> (Vec<Entry>, Vec<Entry>) {
    let variants: HashMap<&[u8], u64> = (sites.values().filter(|_| is_constructor_or_destructor(name)))
        .flat_map(|site| &site.symbols)
        .map(|named| (named.name.origin.as_bytes(), named.symbol.address))
        .collect();
    // Either version of a function may adapt its arguments and call the other.
    let (old, current): (Vec<u64>, Vec<u64>) = sites.keys().partition(|address| is_old_version(&sites[address], name));
    let calls = |from: u64, to: u64| references(module, from, &sites[&from]).contains(&Target::Address(to));

    let mut entries = Vec::new();
    let mut old_versions = Vec::new();
    for (&address, site) in sites {
        if is_forwarding_thunk(module, address, sites) {
            continue;
        }
        let all = |test: fn(&Named) -> bool| !site.symbols.is_empty() && site.symbols.iter().all(test);
        let entry = Entry {
            address,
            indirect: all(|named| named.symbol.kind == Kind::Indirect),
            reshaped: all(|named| named.name.suffix.reshaped || named.is_thunk()),
            part: all(|named| named.name.suffix.part)
                || !variants.is_empty() && site.symbols.iter().any(|named| has_outer_variant(named, &variants)),
        };
        if !old.contains(&address) {
            entries.push(entry);
        } else if current.iter().any(|&other| !is_thunk(&sites[&other]) && calls(address, other)) {
            old_versions.push(entry);
        } else {
            let is_called = current.iter().any(|&other| calls(other, address));
            entries.push(Entry { part: entry.part || is_called, ..entry });
        }
    }
    (entries, old_versions)
}

fn references<'a>(module: &'a Module, address: u64, site: &Site) -> Vec<Target<'a>> {
    module.references(address, site.symbols.first().map_or(0, |named| named.symbol.size))
}

fn is_old_version(site: &Site, name: &str) -> bool {
    let mut versions = site.symbols.iter().filter(|n| n.symbol.exported && n.name.readable == name).peekable();
    versions.peek().is_some() && versions.all(|named| named.symbol.superseded)
}

fn is_thunk(site: &Site) -> bool {
    !site.symbols.is_empty() && site.symbols.iter().all(Named::is_thunk)
}

fn is_forwarding_thunk(module: &Module, address: u64, sites: &Sites) -> bool {
    let site = &sites[&address];
    let is_body = |target: &Target| match target {
        Target::Address(target) => sites.get(target).is_some_and(|site| !is_thunk(site)),
        Target::Import(_) => false,
    };
    sites.len() > 1
        && is_thunk(site)
        && site.symbols[0].symbol.size <= LONGEST_FORWARDING_THUNK
        && references(module, address, site).iter().any(is_body)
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
