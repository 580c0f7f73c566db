//! Everything that knows the CPU. Each CPU's folder offers the same items.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod constructor;
mod entries;
#[allow(dead_code, reason = "not every CPU's stubs take notes")]
pub mod fast_notes;
mod storage;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64 as cpu;
pub(crate) use constructor::define_constructor;
pub(crate) use cpu::{
    REAL_WORD, cells, define_runtime_functions, jump_with_caller, learn_machine, run_resolver, tls, vectors,
};
pub(crate) use entries::*;
use slowcall_intercept::stubs::Handler;
use slowcall_record::layout::{Block, Call};
use slowcall_record::{Region, Settings};
pub(crate) use storage::define_thread_storage;
#[cfg(target_arch = "x86_64")]
use x86_64 as cpu;

/// Keeps every valid [`Block::top`] as it is, and any other within the region's slack.
const TOP_MASK: usize = ((Settings::MAX_DEPTH as usize + 1).next_power_of_two() - 1) * size_of::<Call>();
const _: () = assert!(size_of::<Block>() + TOP_MASK + size_of::<Call>() <= Region::SLACK);

/// The registers that unwinding starts from, as a function found them on entry.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CallerRegisters {
    /// The address of the word that holds the return address.
    pub return_slot: usize,
    pub frame_pointer: usize,
}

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
#[allow(dead_code, reason = "not every CPU's stubs need each")]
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
#[allow(dead_code, reason = "not every CPU's stubs need each")]
pub struct SiteOffsets {
    pub fast: usize,
    pub notes: usize,
    pub body: usize,
}
