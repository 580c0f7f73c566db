//! Remembers which pages were found readable, since asking the kernel costs ten times the rest of a hook.
//!
//! That is sound only while the agent sees every change to the address space. So the C library's functions that make
//! one are wrapped, and the controller allows remembering only once it has shown that no other module has a system
//! call instruction. Mappings of files are never remembered, as any process can truncate those.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use slowcall_intercept::sys::{self, LARGEST_PAGE, PAGE};

pub const PAGE_BITS: u32 = 36;
pub const PAGE_COUNT: usize = 1024;
const ONE_CHANGE: u64 = 1 << PAGE_BITS;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// The changes that have ended, in units of [`ONE_CHANGE`], plus those under way.
pub static CHANGES: AtomicU64 = AtomicU64::new(ONE_CHANGE);
/// A page's number, plus [`CHANGES`] from before it was found readable. Only a miss writes here.
pub static PAGES: [AtomicU64; PAGE_COUNT] = [const { AtomicU64::new(0) }; PAGE_COUNT];
/// Ranges that have held a file. They only ever grow.
static FILES: [[AtomicUsize; 2]; 64] = [const { [AtomicUsize::new(usize::MAX), AtomicUsize::new(0)] }; 64];
static FILES_USED: AtomicUsize = AtomicUsize::new(0);

pub fn switch(is_on: bool) {
    IS_ON.store(is_on, SeqCst);
    forget();
}

/// Nothing is remembered or believed until [`end_change`].
pub fn begin_change() {
    CHANGES.fetch_add(1, SeqCst);
}

pub fn end_change() {
    CHANGES.fetch_add(ONE_CHANGE - 1, SeqCst);
}

pub fn forget() {
    CHANGES.fetch_add(ONE_CHANGE, SeqCst);
}

#[inline(always)]
pub fn is_readable(address: usize) -> bool {
    let changes = CHANGES.load(Acquire);
    let page = (address / PAGE) as u64;
    let entry = (changes.is_multiple_of(ONE_CHANGE) && page < ONE_CHANGE).then_some(changes | page);
    let place = &PAGES[page as usize % PAGES.len()];
    entry == Some(place.load(Relaxed)) || ask_kernel(address, place, entry)
}

#[inline(never)]
fn ask_kernel(address: usize, place: &AtomicU64, entry: Option<u64>) -> bool {
    let is_readable = sys::is_readable(address);
    if let Some(entry) = entry.filter(|_| is_readable && IS_ON.load(Acquire) && !has_held_file(address)) {
        place.store(entry, Relaxed);
    }
    is_readable
}

pub fn has_held_file(address: usize) -> bool {
    let mut files = FILES.iter().take(FILES_USED.load(Acquire));
    files.any(|[start, end]| (start.load(Acquire)..end.load(Acquire)).contains(&address))
}

/// Never remembers these addresses.
pub fn exclude(range: Range<usize>) {
    let covers = |[start, end]: &[AtomicUsize; 2]| start.load(Acquire) <= range.start && range.end <= end.load(Acquire);
    if !FILES.iter().any(covers) {
        let [start, end] = &FILES[FILES_USED.fetch_add(1, SeqCst).min(FILES.len() - 1)];
        start.fetch_min(range.start, SeqCst);
        end.fetch_max(range.end.saturating_add(LARGEST_PAGE - 1) & !(LARGEST_PAGE - 1), SeqCst);
    }
}
