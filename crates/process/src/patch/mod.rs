//! Patches and restores a process whose threads are running, from the agent's records of its sites.
//!
//! What is to be done is worked out from the bytes that are in memory now, so work that was cut off can be taken up.

use std::io;

use crate::arch::traced;
use crate::ptrace::freeze::Changes;
use slowcall_intercept::placement::Placement;
use slowcall_protocol::SiteRecord;
use slowcall_protocol::plan::{Edit, Plan};

/// Reads a process's code, and writes code that no thread can reach yet.
pub trait Code {
    /// Fills `out` from `address`.
    fn read(&self, address: u64, out: &mut [u8]) -> io::Result<()>;
    /// Writes there.
    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()>;
}

/// The changes to make while every thread is stopped.
#[derive(Debug, Default)]
pub struct Patches {
    moves: Vec<(u64, u64)>,
    edits: Vec<Edit>,
}

impl Patches {
    /// Those that patch each site that is wanted, after writing its body. With `restore`, the rest are restored.
    pub fn of(sites: &[u64], code: &dyn Code, restore: bool) -> io::Result<Self> {
        let (mut patching, mut restoring) = (Self::default(), Self::default());
        for site in SiteRecord::list(sites).filter(|site| site.is_wanted || restore) {
            let placement @ Placement { bias, code: at, .. } = Placement::from_words(site.placement);
            let plan = Plan::parse(site.plan).ok_or(io::ErrorKind::InvalidData)?;
            let edits: Vec<Edit> = placement.edits(&plan).flatten().collect();
            let holds = |edit: &Edit, bytes: &[u8]| {
                let mut found = vec![0; bytes.len()];
                code.read(edit.address, &mut found).is_ok() && found == bytes
            };
            if !site.is_wanted {
                for edit in edits.iter().rev().filter(|edit| holds(edit, &edit.replacement)) {
                    // A thread may be halfway, at a jump in padding that is about to go.
                    restoring
                        .moves
                        .extend(traced::jump_target(edit.address, &edit.replacement).map(|to| (edit.address, to)));
                    restoring.edits.push(Edit { original: edit.replacement, replacement: edit.original, ..*edit });
                }
            } else if edits.iter().any(|edit| !holds(edit, &edit.replacement)) {
                let mut generated = vec![0; Placement::code_len(&plan)];
                placement.write_code(&plan, &mut generated).map_err(io::Error::other)?;
                code.write(at, &generated)?;
                placement.cell_bytes(&plan).map_or(Ok(()), |cell| code.write(placement.cell, &cell))?;
                let moves =
                    plan.moves().map(|(from, offset)| (bias.wrapping_add(from), placement.body() + offset as u64));
                patching.moves.extend(moves);
                patching.edits.extend(edits);
            }
        }
        restoring.moves.append(&mut patching.moves);
        restoring.edits.append(&mut patching.edits);
        restoring.moves.sort_unstable();
        Ok(restoring)
    }

    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// In the form that a tracer takes.
    pub fn changes(&self) -> Changes<'_> {
        Changes { moves: &self.moves, edits: &self.edits }
    }
}
