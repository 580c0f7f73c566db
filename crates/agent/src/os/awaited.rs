//! Whether any late call is blocked on a futex, for code that can't afford a handle on the recording.
//!
//! Every unlock and signal in the program asks, and counting handles would have them all write to one cache line. So
//! the recording's first page is mapped a second time, at an address that stays readable for good.

use core::mem::offset_of;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use slowcall_intercept::sys::{self, Descriptor, Mapping, PAGE};
use slowcall_record::layout::Header;

use super::process::ControlLock;

const COUNT_AT: usize = offset_of!(Header, awaited_futexes);
const _: () = assert!(COUNT_AT + size_of::<u32>() <= PAGE);

static NONE: AtomicU32 = AtomicU32::new(0);
/// Points at how many futexes are awaited.
pub static COUNT: AtomicPtr<AtomicU32> = AtomicPtr::new((&raw const NONE).cast_mut());

#[inline(always)]
pub fn any() -> bool {
    // SAFETY: it points at `NONE`, or into a page that is only ever replaced, and never unmapped.
    unsafe { &*COUNT.load(Acquire) }.load(core::sync::atomic::Ordering::Relaxed) != 0
}

/// Follows the recording in `file`, or none. If that fails, no wake-up is noted.
pub fn follow(_: &ControlLock, file: Option<&Descriptor>) {
    let count = COUNT.load(Acquire);
    let mapped = (!core::ptr::eq(count, &NONE)).then(|| count.addr() - COUNT_AT);
    let Some(page) = mapped.or_else(|| file.and_then(|_| Mapping::zeroed(PAGE).ok()).map(Mapping::leak)) else {
        return;
    };
    let (sharing, file) = match file {
        Some(file) => (libc::MAP_SHARED, file.number()),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, usize::MAX),
    };
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    // SAFETY: the page is this module's own, and any bytes are valid there.
    let _ =
        unsafe { sys::call(libc::SYS_mmap, [page, PAGE, protection, (sharing | libc::MAP_FIXED) as usize, file, 0]) };
    COUNT.store((page + COUNT_AT) as *mut AtomicU32, Release);
}
