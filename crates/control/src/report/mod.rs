//! What a profile says beyond its figures: a call's callers, what was skipped or not found, and what hooks cost.

mod callers;
mod frames;
mod futures;
mod inlined;
mod investigation;
mod overhead;
mod unmatched;

pub(crate) use callers::callers;
pub use frames::frames_at;
pub(crate) use investigation::investigate;
pub use overhead::{hook_overhead, mean_hook_overhead};
use slowcall_profile::{Profile, Skipped};
pub use unmatched::no_match;
pub(crate) use unmatched::unmatched_so_far;

use crate::install::Ledger;

/// Gives a profile the ledger's skipped functions, and the warnings that it lacks.
pub(crate) fn annotate(ledger: &Ledger, profile: &mut Profile) {
    profile.skipped = ledger.skipped.iter().map(|known| skipped(&known.name, &known.module, &known.reason)).collect();
    for warning in &ledger.warnings {
        if !profile.notes.contains(warning) {
            profile.notes.push(warning.clone());
        }
    }
}

fn skipped(name: &str, module: &str, reason: &str) -> Skipped {
    let mut skipped = Skipped::default();
    skipped.name = name.to_owned();
    skipped.module = module.to_owned();
    skipped.reason = reason.to_owned();
    skipped
}
