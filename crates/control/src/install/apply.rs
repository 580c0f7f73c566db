//! The one sequence by which `run`, `attach` and the library hook a process.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;

use slowcall_protocol::Command;

use super::module::ModuleInstaller;
use super::{Installation, Ledger, Occasion, frames, gil, pages};
use crate::modules::{Image, RunTimeAddress};
use crate::select::{DesiredHooks, IfuncChoices, MissingHooks, by_address, ifunc_resolvers};
use crate::spec::{Request, Spec};

/// What became of a request.
#[derive(Clone, Debug, Default)]
pub struct Placed {
    /// The run-time addresses that were hooked.
    pub addresses: Vec<u64>,
    /// Why some or all were not.
    pub refusal: Option<String>,
}

/// Adds the missing hooks, and says what became of each request. A function that can't be hooked is no error.
pub(crate) fn apply(
    spec: &Spec,
    ledger: &Mutex<Ledger>,
    occasion: &mut Occasion,
    installation: Installation,
    desired: &DesiredHooks,
    missing: &MissingHooks,
) -> io::Result<Vec<Placed>> {
    let image = installation.image;
    let choices = resolve_ifuncs(occasion, missing, image)?;
    let mut placed = vec![Placed::default(); installation.requests.len()];
    for (module, hooks) in by_address(missing, image, &choices) {
        ModuleInstaller { spec, ledger, installation, module, placed: &mut placed }.install(occasion, &hooks)?;
    }
    if spec.stalls {
        gil::point_out(occasion.agent(), missing.new_modules.iter().map(|&index| image.0[index]))?;
    }
    if spec.frames {
        let new_modules = missing.new_modules.iter().map(|&index| image.0[index]);
        frames::invite(occasion.agent(), ledger, new_modules)?;
    }
    if let Occasion::Running(process) = occasion {
        process.write_patches()?;
    }
    pages::allow_remembering(occasion, spec, ledger, desired)?;
    Ok(share_among_equals(installation.requests, &placed))
}

fn resolve_ifuncs(occasion: &mut Occasion, missing: &MissingHooks, image: &Image) -> io::Result<IfuncChoices> {
    let resolvers = ifunc_resolvers(missing, image);
    // A resolver can't run before its module has been relocated.
    if resolvers.is_empty() || matches!(occasion, Occasion::Load(_)) {
        return Ok(IfuncChoices::new());
    }
    let words: Vec<u64> = resolvers.iter().map(|resolver| resolver.0).collect();
    let chosen = occasion.agent().execute(&Command::Resolve { resolvers: &words }, None)?;
    Ok(resolvers.into_iter().zip(chosen.into_iter().map(RunTimeAddress)).collect())
}

/// A function that is requested several times is hooked for the first request, and the others get that outcome.
fn share_among_equals(requests: &[Request], placed: &[Placed]) -> Vec<Placed> {
    let mut first_requests = HashMap::new();
    let mut shared = Vec::new();
    for (index, request) in requests.iter().enumerate() {
        let addresses: Vec<_> = request.function.entries.iter().map(|entry| entry.address).collect();
        let first = *first_requests.entry((request.module, addresses)).or_insert(index);
        shared.push(placed[first].clone());
    }
    shared
}
