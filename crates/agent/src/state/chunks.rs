//! The memory of hooks. Each batch gets a chunk of memory near its module, which lasts until that module is unloaded.
//!
//! ```text
//! code   thunk, body, thunk, body, …
//! data   Chunk, Site, Site, …, the plans' bytes
//! ```
//!
//! Its cells are a run of the agent's own, after those of every other chunk.

use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use slowcall_intercept::code::{self, NearMemory};
use slowcall_protocol::plan::Cell;

use super::site::Site;
use crate::arch::cells;
use crate::os::process::{self, ControlLock};

#[repr(C, align(64))]
pub struct Chunk {
    older: AtomicPtr<Chunk>,
    module: Range<u64>,
    /// In order of address.
    sites: &'static [Site],
    memory: NearMemory,
    cells_end: usize,
}

static NEWEST: AtomicPtr<Chunk> = AtomicPtr::new(ptr::null_mut());

fn chunks(_: &ControlLock) -> impl Iterator<Item = &Chunk> {
    // SAFETY: a chunk is in the list only while it is mapped, and the lock keeps it there.
    let follow = |link: &AtomicPtr<Chunk>| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(&NEWEST), move |chunk| follow(&chunk.older))
}

pub fn sites(control: &ControlLock) -> impl Iterator<Item = &Site> {
    chunks(control).flat_map(|chunk| chunk.sites)
}

pub fn find(control: &ControlLock, entry: u64) -> Option<&Site> {
    let mut nearby = chunks(control).filter(|chunk| chunk.module.contains(&entry));
    nearby.find_map(|chunk| chunk.sites.get(chunk.sites.binary_search_by_key(&entry, |site| site.entry).ok()?))
}

/// Frees the chunks of a module that has been unloaded.
pub fn forget(_: &ControlLock, module: &Range<u64>) {
    let mut link = &NEWEST;
    // SAFETY: as in `chunks`.
    while let Some(chunk) = unsafe { link.load(Acquire).as_ref() } {
        if chunk.module.start < module.end && module.start < chunk.module.end {
            link.store(chunk.older.load(Acquire), Release);
            if !process::avoids_syscalls() {
                // SAFETY: the chunk is out of the list, and the only code that led to it is gone.
                drop(unsafe { ptr::read(&chunk.memory) });
            }
        } else {
            link = &chunk.older;
        }
    }
}

/// The cells that no chunk has.
pub fn free_cells(control: &ControlLock) -> Range<usize> {
    static ARE_EXECUTABLE: AtomicBool = AtomicBool::new(false);
    let pages = cells::pages();
    // SAFETY: no cell has been given out yet.
    if !ARE_EXECUTABLE.load(Acquire) && unsafe { code::map_code_over(pages.clone()) }.is_err() {
        return pages.start..pages.start;
    }
    ARE_EXECUTABLE.store(true, Release);
    // Some unwinders look a byte before an address, so the first cell stays empty.
    chunks(control).map(|chunk| chunk.cells_end).fold(pages.start + Cell::SIZE, usize::max)..pages.end
}

/// Adds a chunk to the list.
///
/// # Safety
/// The data pages must start with room for a [`Chunk`], and `sites` must be within them.
pub unsafe fn add(_: &ControlLock, module: Range<u64>, sites: &'static [Site], memory: NearMemory, cells_end: usize) {
    let chunk = memory.data.address() as *mut Chunk;
    let older = AtomicPtr::new(NEWEST.load(Acquire));
    // SAFETY: the caller's promise.
    unsafe { chunk.write(Chunk { older, module, sites, memory, cells_end }) };
    NEWEST.store(chunk, Release);
}
