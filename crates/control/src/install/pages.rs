//! Decides whether the agent may remember which pages are readable, instead of asking the kernel before each read.

use std::io;
use std::sync::Mutex;

use slowcall_protocol::Command;

use super::{Ledger, Occasion};
use crate::capture::reads_memory;
use crate::glibc::GlibcLibrary;
use crate::modules::Image;
use crate::select::DesiredHooks;
use crate::spec::Spec;
use crate::sync::lock;

/// Lets the agent remember pages, if it has a use for that and sees every change to them. The patches must be in.
pub(super) fn allow_remembering(
    occasion: &mut Occasion,
    spec: &Spec,
    ledger: &Mutex<Ledger>,
    desired: &DesiredHooks,
) -> io::Result<()> {
    let has_use = hooks_read_memory(spec, desired);
    let is_allowed = {
        let mut ledger = lock(ledger);
        *ledger.remembers_pages.get_or_insert(has_use) && !ledger.has_failed_probe
    };
    if !is_allowed || !only_libc_can_remap(desired.image) {
        return Ok(());
    }
    let files = match occasion {
        Occasion::Start(_) | Occasion::Load(_) => Some(Vec::new()),
        Occasion::Running(process) => process.other_mapped_files(desired.image)?,
    };
    if let Some(files) = files {
        occasion.agent().execute(&Command::RememberPages { files: &files }, None)?;
    }
    Ok(())
}

/// Whether a hook may follow a pointer in every call.
fn hooks_read_memory(spec: &Spec, desired: &DesiredHooks) -> bool {
    let at_entry = spec.describe.iter().filter(|rule| !rule.value.after).map(|rule| &rule.value.template);
    let mut templates = at_entry.chain(spec.by.iter().map(|rule| &rule.value));
    let mut with_chosen = desired.selections.iter().filter(|selection| selection.chosen().next().is_some());
    let keys_read_memory =
        spec.marks.iter().any(|mark| mark.key.has_names() || mark.key.reads().iter().any(reads_memory));
    keys_read_memory
        || spec.arguments
            && (spec.explore != 0
                || templates.any(|template| template.has_names() || template.reads().iter().any(reads_memory))
                || with_chosen.any(|selection| selection.object.module.has_debug_info()))
}

/// The agent has probes in one C library and in the loader, and misses the system calls that other modules make.
fn only_libc_can_remap(image: &Image) -> bool {
    let Some(libc) = image.0.iter().position(|loaded| GlibcLibrary::C.is(loaded.module())) else { return false };
    image.0.iter().enumerate().all(|(index, loaded)| {
        index == libc || GlibcLibrary::Loader.is(loaded.module()) || !loaded.object.makes_system_calls()
    })
}
