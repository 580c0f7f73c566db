//! Keeps counts exact where one call passes through several symbols of the same name.

use std::collections::HashMap;

use super::{Entry, Named, Site, Sites};
use crate::module::Module;
use crate::references::Target;
use crate::table::Kind;

/// Even unoptimised, adjusting `this` and passing the arguments on takes fewer bytes than this. A longer thunk holds a
/// copy of the body, and any call in it to the function is recursion.
const LONGEST_FORWARDING_THUNK: u64 = 160;

/// The entries of the function `name`, which has these sites.
pub(super) fn entries(module: &Module, name: &str, sites: &Sites) -> Vec<Entry> {
    let is_thunk = |site: &Site| !site.symbols.is_empty() && site.symbols.iter().all(Named::is_thunk);
    let forwards = |address: u64, site: &Site| {
        let is_body = |target: &Target| match target {
            Target::Address(target) => sites.get(target).is_some_and(|site| !is_thunk(site)),
            Target::Import(_) => false,
        };
        let size = site.symbols[0].symbol.size;
        size <= LONGEST_FORWARDING_THUNK && module.references(address, size).iter().any(is_body)
    };
    let variants: HashMap<&[u8], u64> = (sites.values().filter(|_| is_constructor_or_destructor(name)))
        .flat_map(|site| &site.symbols)
        .map(|named| (named.name.origin.as_bytes(), named.symbol.address))
        .collect();
    // An old version often adapts its arguments and calls the current one.
    let is_old_version = |site: &Site| {
        let mut versions = site.symbols.iter().filter(|n| n.symbol.exported && n.name.readable == name).peekable();
        versions.peek().is_some() && versions.all(|named| named.symbol.superseded)
    };
    let calls_current = |address: u64, site: &Site| {
        let targets = module.references(address, site.symbols[0].symbol.size);
        sites.iter().any(|(&other, site)| !is_old_version(site) && targets.contains(&Target::Address(other)))
    };

    let passes_on = |address: u64, site: &Site| {
        is_thunk(site) && forwards(address, site) || is_old_version(site) && calls_current(address, site)
    };
    (sites.iter().filter(|&(&address, site)| sites.len() == 1 || !passes_on(address, site)))
        .map(|(&address, site)| {
            let all = |test: fn(&Named) -> bool| !site.symbols.is_empty() && site.symbols.iter().all(test);
            Entry {
                address,
                indirect: all(|named| named.symbol.kind == Kind::Indirect),
                reshaped: all(|named| named.name.suffix.reshaped || named.is_thunk()),
                part: all(|named| named.name.suffix.part)
                    || !variants.is_empty() && site.symbols.iter().any(|named| has_outer_variant(named, &variants)),
            }
        })
        .collect()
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
