//! Finds the bodies of Rust's `async fn`s, whose symbols are exactly like those of closures.
//!
//! Their code tells them apart. A future's body panics if it is polled after completion, and the `async fn` itself only
//! fills in the future, whereas an ordinary function with an `async` block goes on to call something.

use std::collections::HashSet;

use super::candidate::Named;
use super::prefilter;
use super::wanted::Wanted;
use crate::elf::Table;
use crate::module::{Module, Target};
use crate::names::rust::CLOSURE;

const POLLED_AGAIN: &str = "panic_const_async_fn_resumed";

/// Marks the futures among `found`. The body of a wanted `async fn` takes the name of the function, and its place.
pub(super) fn name_bodies(module: &Module, tables: &[Table], wanted: &[Wanted], found: &mut Vec<Named>) {
    let is_closure = |named: &Named| named.name.is_rust && named.name.readable.ends_with(CLOSURE);
    if !found.iter().any(is_closure) || !tables.iter().any(|table| prefilter::occurs(POLLED_AGAIN, table.strings)) {
        return;
    }
    let panics: Vec<u64> = (tables.iter().flat_map(|table| prefilter::containing(*table, &[POLLED_AGAIN])))
        .filter(|symbol| symbol.name().is_some_and(|raw| raw.contains(POLLED_AGAIN)))
        .map(|symbol| symbol.address)
        .collect();
    let references = |named: &Named| module.references(named.symbol.address, named.symbol.size);

    let mut async_fns = HashSet::new();
    for named in found.iter_mut().filter(|named| is_closure(named)) {
        named.per_poll = references(named).iter().any(|target| match target {
            Target::Address(address) => panics.contains(address),
            Target::Import(raw) => raw.contains(POLLED_AGAIN),
        });
        let is_wanted = |parent: &&str| wanted.iter().any(|wanted| wanted.pattern.matches_name(parent));
        let parent = named.name.readable.strip_suffix(CLOSURE).filter(|parent| !parent.ends_with(CLOSURE));
        async_fns.extend(parent.filter(|_| named.per_poll).filter(is_wanted).map(str::to_owned));
    }
    for named in found.iter_mut() {
        named.has_async_block = async_fns.contains(&*named.name.readable);
    }
    for named in found.iter() {
        let is_call = |target: &Target| match *target {
            Target::Address(address) => module.function_range_at(address).is_some_and(|r| r.start == address),
            Target::Import(raw) => !matches!(raw, "memcpy" | "memmove"),
        };
        if async_fns.contains(&*named.name.readable) && references(named).iter().any(is_call) {
            async_fns.remove(&*named.name.readable);
        }
    }

    found.retain(|named| !async_fns.contains(&*named.name.readable));
    for body in found.iter_mut().filter(|named| named.per_poll) {
        if let Some(name) = body.name.readable.strip_suffix(CLOSURE).and_then(|parent| async_fns.get(parent)) {
            body.name.readable = name.clone().into();
        }
    }
}
