//! Works out the patches from the agent's records of its sites.

use std::io;

use slowcall_intercept::placement::Placement;
use slowcall_protocol::SiteRecord;
use slowcall_protocol::plan::{Edit, Plan};

use super::patches::{Code, Patches, holds};
use crate::arch::code::ways_out;

/// What becomes of a patched site that no recording or listener has a use for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwanted {
    /// It stays patched.
    Keep,
    /// It gets its own bytes back.
    Restore,
}

impl Patches {
    /// Those that patch each site that is wanted. `sites` is the agent's reply to `Command::Sites`.
    pub fn prepare(sites: &[u64], code: &impl Code, unwanted: Unwanted) -> io::Result<Self> {
        let mut patches = Self::default();
        // A wanted site may need bytes that an unwanted one has.
        if unwanted == Unwanted::Restore {
            for site in SiteRecord::list(sites).filter(|site| !site.is_wanted) {
                patches.add_restoration(code, Placement::from_words(site.placement), &plan_of(site)?);
            }
        }
        for site in SiteRecord::list(sites).filter(|site| site.is_wanted) {
            patches.add_patch(code, Placement::from_words(site.placement), &plan_of(site)?)?;
        }
        patches.moves.sort_unstable();
        Ok(patches)
    }

    fn add_restoration(&mut self, code: &impl Code, placement: Placement, plan: &Plan) {
        let edits: Vec<Edit> = placement.edits(plan).flatten().collect();
        for &Edit { address, original, replacement } in edits.iter().rev() {
            if holds(code, address, &replacement) != Ok(true) {
                continue;
            }
            self.moves.extend(ways_out(address, &replacement));
            self.edits.push(Edit { address, original: replacement, replacement: original });
        }
    }

    fn add_patch(&mut self, code: &impl Code, placement: Placement, plan: &Plan) -> io::Result<()> {
        let edits: Vec<Edit> = placement.edits(plan).flatten().collect();
        // A site that can't be read is in a module that has been unloaded.
        if !edits.iter().any(|edit| holds(code, edit.address, &edit.replacement) == Ok(false)) {
            return Ok(());
        }
        let mut generated = vec![0; Placement::code_len(plan)];
        placement.write_code(plan, &mut generated).map_err(io::Error::other)?;
        self.write_generated(code, placement.code, &generated);
        if let Some(cell) = placement.cell_bytes(plan) {
            self.write_generated(code, placement.cell, &cell);
        }
        for (original, offset) in plan.moves() {
            self.moves.push((placement.bias.wrapping_add(original), placement.body() + offset as u64));
        }
        self.edits.extend(edits);
        Ok(())
    }

    fn write_generated(&mut self, code: &impl Code, address: u64, bytes: &[u8]) {
        if code.write(address, bytes).is_err() {
            self.unwritten.push((address, bytes.to_vec()));
        }
    }
}

fn plan_of(site: SiteRecord<'_>) -> io::Result<Plan<'_>> {
    Plan::parse(site.plan).ok_or_else(|| io::ErrorKind::InvalidData.into())
}
