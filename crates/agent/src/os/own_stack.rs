//! The stack that a thread was made with. Programs carve signal stacks and guarded fiber stacks out of it.

use core::cell::Cell;
use core::mem::{MaybeUninit, offset_of};
use core::ops::Range;

use slowcall_intercept::sys::{self, PAGE};

use super::process;

/// It starts as zeros, and is empty until [`OwnStack::learn`].
#[repr(C)]
pub struct OwnStack {
    start: Cell<usize>,
    end: Cell<usize>,
    /// Every page from here to the end has been found readable.
    readable_from: Cell<usize>,
    /// The page below `readable_from` is a guard.
    is_above_guard: Cell<bool>,
    /// The thread has put a guard in it at some time, for when the kernel can't be asked.
    has_had_guard: Cell<bool>,
    signal_stack: Cell<[usize; 2]>,
}

/// Where the fields are, for the fast path.
impl OwnStack {
    pub const START_AT: usize = offset_of!(Self, start);
    pub const END_AT: usize = offset_of!(Self, end);
    pub const READABLE_FROM_AT: usize = offset_of!(Self, readable_from);
}

impl OwnStack {
    pub fn learn(&self, range: Range<usize>) {
        self.start.set(range.start);
        self.end.set(range.end);
        if let Some(current) = ask_for_signal_stack() {
            self.note_signal_stack(&current);
        }
    }

    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        self.start.get()..self.end.get()
    }

    /// Whether `address` is in it, and not in a signal stack.
    #[inline(always)]
    pub fn contains(&self, address: &usize) -> bool {
        self.range().contains(address) && !self.signal_stack().contains(address)
    }

    #[inline(always)]
    pub fn signal_stack(&self) -> Range<usize> {
        let [start, end] = self.signal_stack.get();
        start..end
    }

    pub fn note_signal_stack(&self, new: &libc::stack_t) {
        let start = new.ss_sp as usize;
        let size = if new.ss_flags & libc::SS_DISABLE == 0 { new.ss_size } else { 0 };
        self.signal_stack.set([start, start.saturating_add(size)]);
    }

    /// Some thread has changed which pages can be read.
    pub fn forget_readable_pages(&self) {
        self.readable_from.set(self.end.get());
        self.is_above_guard.set(false);
    }

    /// This thread is making these pages unreadable.
    pub fn note_guard(&self, pages: &Range<usize>) {
        if pages.start < self.end.get() && self.start.get() < pages.end {
            self.has_had_guard.set(true);
        }
    }

    /// The end of what can be read without a check from `address`, which is in a live frame.
    #[inline(always)]
    pub fn readable_end(&self, address: usize) -> usize {
        let is_known = || address >= self.readable_from.get() || self.extend_down_to(address);
        if self.range().contains(&address) && is_known() {
            self.end.get()
        } else {
            (address + 1).next_multiple_of(PAGE)
        }
    }

    #[cold]
    fn extend_down_to(&self, address: usize) -> bool {
        let can_ask = !process::avoids_syscalls() && sys::can_test_pages();
        while address < self.readable_from.get() && !self.is_above_guard.get() {
            let page = (self.readable_from.get() - 1) & !(PAGE - 1);
            let is_readable = if can_ask { sys::is_readable(page) } else { !self.has_had_guard.get() };
            if is_readable { self.readable_from.set(page) } else { self.is_above_guard.set(true) }
        }
        address >= self.readable_from.get()
    }
}

fn ask_for_signal_stack() -> Option<libc::stack_t> {
    if process::avoids_syscalls() {
        return None;
    }
    let mut current = MaybeUninit::<libc::stack_t>::uninit();
    // SAFETY: with no new stack it only fills in `current`, all of it when it succeeds.
    unsafe {
        sys::call(libc::SYS_sigaltstack, [0, current.as_mut_ptr() as usize]).ok()?;
        Some(current.assume_init())
    }
}

#[cfg(test)]
mod tests {
    use slowcall_intercept::sys::{Mapping, PAGE};

    use super::OwnStack;

    fn stack_in(pages: &Mapping) -> OwnStack {
        // SAFETY: it holds only cells of integers and flags, for which zero is valid.
        let stack: OwnStack = unsafe { core::mem::zeroed() };
        stack.learn(pages.address()..pages.address() + pages.size());
        stack.forget_readable_pages();
        stack
    }

    fn guard(address: usize) {
        // SAFETY: the page is the test's own, and nothing reads it.
        assert_eq!(unsafe { libc::mprotect(address as *mut _, PAGE, libc::PROT_NONE) }, 0);
    }

    #[test]
    fn a_whole_stack_is_readable_to_its_end() {
        let pages = Mapping::zeroed(8 * PAGE).unwrap();
        assert_eq!(stack_in(&pages).readable_end(pages.address() + 8), pages.address() + 8 * PAGE);
    }

    #[test]
    fn below_a_guard_only_the_current_page_is_trusted() {
        let pages = Mapping::zeroed(8 * PAGE).unwrap();
        guard(pages.address() + 4 * PAGE);
        assert_eq!(stack_in(&pages).readable_end(pages.address() + 8), pages.address() + PAGE);
    }

    #[test]
    fn above_a_guard_the_rest_is_readable() {
        let pages = Mapping::zeroed(8 * PAGE).unwrap();
        guard(pages.address() + 4 * PAGE);
        assert_eq!(stack_in(&pages).readable_end(pages.address() + 5 * PAGE), pages.address() + 8 * PAGE);
    }

    #[test]
    fn a_later_guard_is_found_once_the_pages_are_forgotten() {
        let pages = Mapping::zeroed(8 * PAGE).unwrap();
        let stack = stack_in(&pages);
        stack.readable_end(pages.address());
        guard(pages.address() + 4 * PAGE);
        stack.forget_readable_pages();
        assert_eq!(stack.readable_end(pages.address()), pages.address() + PAGE);
    }
}
