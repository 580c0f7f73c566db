//! Finds executable bytes that a process does not use: those between the end of a module's code and the end of its page.

use slowcall_control::{GlibcLibrary, Image, Loaded};

use crate::arch::{call_routine, continuation};
use crate::sys::PAGE;

/// The length of each run of bytes.
const RUN_LEN: usize = call_routine::LEN;
const _: () = assert!(continuation::LEN <= RUN_LEN);

/// The addresses of three runs of such bytes, which are the same at every attach.
#[derive(Clone, Copy, Debug)]
pub struct Padding {
    /// For a system call stub, or a return trap.
    pub stub: u64,
    pub call_routine: u64,
    /// For a continuation, until the agent brings its own.
    pub continuation: u64,
}

impl Padding {
    pub fn find(modules: &Image) -> Option<Self> {
        let is_libc = |loaded: &&Loaded| GlibcLibrary::C.is(&loaded.object.module);
        let is_loader = |loaded: &&Loaded| loaded.object.module.is_loader();
        // These are never unloaded.
        let lasting = [modules.0.iter().find(is_libc), modules.0.iter().find(is_loader), modules.0.first()];
        let mut runs = lasting.into_iter().flatten().flat_map(runs_in);
        Some(Self { stub: runs.next()?, call_routine: runs.next()?, continuation: runs.next()? })
    }

    pub fn contains(&self, address: u64) -> bool {
        let starts = [self.stub, self.call_routine, self.continuation];
        starts.into_iter().any(|start| address.wrapping_sub(start) < RUN_LEN as u64)
    }
}

fn runs_in(loaded: &Loaded) -> Vec<u64> {
    let segments = loaded.object.module.segments();
    let mut runs = Vec::new();
    for code in segments.iter().filter(|segment| segment.executable && !segment.writable) {
        let end = code.address + code.bytes.len() as u64;
        let page_end = end.next_multiple_of(PAGE as u64);
        if !segments.iter().any(|other| (end..page_end).contains(&other.address)) {
            let starts = (end.next_multiple_of(RUN_LEN as u64)..page_end).step_by(RUN_LEN);
            runs.extend(starts.map(|start| loaded.bias + start));
        }
    }
    runs
}
