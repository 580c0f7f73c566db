//! Finds executable bytes that a process does not use: those between the end of a module's code and the end of its page.

use crate::inject::injection::SPARE_LEN;
use crate::ptrace::continuation;
use crate::sys::PAGE;
use slowcall_control::{Image, Loaded};

const _: () = assert!(continuation::LEN <= SPARE_LEN);

/// Three runs of [`SPARE_LEN`] bytes, which are the same at every attach.
pub fn find(modules: &Image) -> Option<[u64; 3]> {
    let is_libc = |loaded: &&Loaded| loaded.object.module.soname() == Some("libc.so.6");
    let is_loader = |loaded: &&Loaded| loaded.object.module.is_loader();
    // These are never unloaded.
    let lasting = [modules.0.iter().find(is_libc), modules.0.iter().find(is_loader), modules.0.first()];
    let mut runs = lasting.into_iter().flatten().flat_map(runs_in);
    Some([runs.next()?, runs.next()?, runs.next()?])
}

fn runs_in(loaded: &Loaded) -> Vec<u64> {
    let segments = loaded.object.module.segments();
    let mut runs = Vec::new();
    for code in segments.iter().filter(|segment| segment.executable && !segment.writable) {
        let end = code.address + code.bytes.len() as u64;
        let page_end = end.next_multiple_of(PAGE as u64);
        if !segments.iter().any(|other| (end..page_end).contains(&other.address)) {
            let starts = (end.next_multiple_of(SPARE_LEN as u64)..page_end).step_by(SPARE_LEN);
            runs.extend(starts.map(|start| loaded.bias + start));
        }
    }
    runs
}
