//! Everything that knows the CPU. Each CPU's folder offers the same items.

pub mod fast_notes;
mod x86_64;

use slowcall_intercept::stubs::Handler;
pub(crate) use x86_64::*;

/// What the hand-written stubs need to know of the code above them.
///
/// # Safety
/// The offsets must be those of the value that `define_thread_storage` made room for, and of the one that thunks push.
pub unsafe trait FastPath: Handler {
    /// Where a thread's fields are.
    const THREAD: ThreadOffsets;
    /// Where a site's fields are.
    const SITE: SiteOffsets;
    /// Two addresses this close are on one stack.
    const NEAR: usize;
}

/// Each field is the offset of its namesake in `state::thread::Thread`, or in that thread's own stack.
pub struct ThreadOffsets {
    pub fast_epoch: usize,
    pub busy: usize,
    pub first_writer: usize,
    pub stack_start: usize,
    pub stack_end: usize,
    pub readable_from: usize,
    pub uses_counter: usize,
    pub handed_on: usize,
    pub transfer_log: usize,
}

/// The same for `state::site::Site`.
pub struct SiteOffsets {
    pub fast: usize,
    pub notes: usize,
    pub body: usize,
}
