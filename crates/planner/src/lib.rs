//! Works out how to hook functions, from the bytes of their module.
//!
//! A patch overwrites a function's first bytes with a jump, and a *body* elsewhere runs the instructions that were
//! there. The work is in proving that nothing else leads into those bytes, without decoding the whole module:
//!
//! - `scan` finds, in one pass over the bytes, everything that might refer to the code near the entries.
//! - `survey` confirms those suspicions on demand, with a `listing` of just the functions that hold them.
//! - `padding` finds filler that never runs, and `claims` remembers the bytes that earlier plans depend on.
//! - `patch` tries each way of patching a function and keeps the least intrusive.
//! - `relocate` builds the body, `cell` the copy of it that can be unwound, and `encode` writes the bytes that [`Plan`](slowcall_protocol::plan::Plan) reads.

#![forbid(unsafe_code)]

mod callees;
mod cell;
mod claims;
mod critical_sections;
mod encode;
mod image;
mod instruction;
mod listing;
mod own_filters;
mod padding;
mod patch;
mod prologue;
mod refusal;
mod relocate;
mod results;
mod return_slot;
mod scan;
mod survey;
mod tables;

use std::collections::BTreeSet;

pub use callees::Callees;
use claims::Claims;
pub use image::Image;
pub use prologue::{Origin, Prologue};
pub use refusal::Refusal;
pub use return_slot::SlotUse;
use survey::Survey;

/// Plans the hooks of one module, so that no two of them get in each other's way.
#[derive(Debug)]
pub struct Planner<'a> {
    image: Image<'a>,
    claims: Claims,
    /// Every address ever asked for. Other modules may call these, so no patch may cover one.
    entries: BTreeSet<u64>,
}

impl<'a> Planner<'a> {
    /// Starts with no hooks. This reads none of the module's bytes.
    pub fn new(image: Image<'a>) -> Self {
        Self { image: image.normalized(), claims: Claims::default(), entries: BTreeSet::new() }
    }

    /// Gives, for each entry in turn, the bytes of a [`Plan`](slowcall_protocol::plan::Plan) or the reason there is none.
    ///
    /// Any subset of this planner's plans can be applied together. Where two would collide, or an address comes
    /// twice, the later is refused. Each call scans the module once, so ask for many entries at a time.
    pub fn plan(&mut self, entries: &[u64]) -> Vec<Result<Vec<u8>, Refusal>> {
        if entries.is_empty() {
            return Vec::new();
        }
        self.entries.extend(entries);
        let survey = Survey::new(&self.image, entries, &self.entries);
        let critical = critical_sections::find(&self.image);
        let plan = |&entry| {
            let patch = patch::choose(&survey, &self.claims, entry)?;
            // The instruction before a sequence arms it, and a preemption between the two would disarm it.
            let touches = |section: &&core::ops::Range<u64>| {
                patch.footprint().any(|moved| section.start <= moved.end && moved.start < section.end)
            };
            if let Some(section) = critical.iter().find(touches) {
                return Err(Refusal::RestartableSequence { address: section.start });
            }
            for range in patch.footprint() {
                self.claims.insert(range, entry);
            }
            Ok(encode::encode(&self.image, &patch))
        };
        entries.iter().map(plan).collect()
    }

    /// The known functions whose addresses the IFUNC resolver at `resolver` takes, in order of address.
    ///
    /// These are the choices it can return, for when it is too early to run it.
    pub fn indirect_choices(&self, resolver: u64) -> Vec<u64> {
        let Some(function) = self.image.function_from(resolver) else { return Vec::new() };
        let choices: BTreeSet<u64> = self
            .image
            .decoder(resolver..function.end)
            .into_iter()
            .filter_map(|instruction| instruction::address_taken(&instruction))
            .filter(|&address| address != resolver && self.image.starts_function(address))
            .collect();
        choices.into_iter().collect()
    }
}
