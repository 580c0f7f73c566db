//! What decoding a module's functions reveals. Samples meet the same functions again and again, so it is remembered.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::Module;
use crate::arch::{Branch, FrameSize, branches, frame_size};

/// The answers so far.
#[derive(Default)]
pub(super) struct Decoded {
    branches: Answers<Arc<[Branch]>>,
    frame_sizes: Answers<FrameSize>,
    plain_frames: Answers<Option<PlainFrame>>,
}

/// A frame that ends at a fixed distance from the stack pointer or the frame pointer, with its return address.
#[derive(Clone, Copy)]
pub(crate) struct PlainFrame {
    pub counts_from_frame_pointer: bool,
    /// From that register to the canonical frame address.
    pub depth: i64,
    /// From there to the return address.
    pub return_address_at: i64,
    /// And to the caller's frame pointer, if it is saved.
    pub frame_pointer_at: Option<i64>,
}

type Answers<T> = Mutex<HashMap<u64, T>>;

fn remembered<T: Clone>(answers: &Answers<T>, address: u64, work_out: impl FnOnce() -> T) -> T {
    answers.lock().unwrap_or_else(PoisonError::into_inner).entry(address).or_insert_with(work_out).clone()
}

impl Module {
    /// The calls of the function around `address`, and the jumps that may leave it, if it has unwind information.
    pub(crate) fn branches(&self, address: u64) -> Option<Arc<[Branch]>> {
        let (start, code) = self.function_code(address)?;
        Some(remembered(&self.decoded.branches, start, || branches::of_function(start, code).into()))
    }

    /// The call that `address` is the last byte of.
    pub(crate) fn call_ending_at(&self, address: u64) -> Option<Branch> {
        let branches = self.branches(address)?;
        let index = branches.binary_search_by_key(&address.checked_add(1)?, |branch| branch.end).ok()?;
        Some(branches[index]).filter(|branch| branch.is_call)
    }

    /// The size of the frame when the instruction that holds `address` is reached.
    pub(crate) fn frame_size(&self, address: u64) -> FrameSize {
        let Some((start, code)) = self.function_code(address) else { return FrameSize::UNKNOWN };
        remembered(&self.decoded.frame_sizes, address, || frame_size::at(start, code, address))
    }

    pub(crate) fn remembered_frame(
        &self,
        address: u64,
        read: impl FnOnce() -> Option<PlainFrame>,
    ) -> Option<PlainFrame> {
        remembered(&self.decoded.plain_frames, address, read)
    }

    /// How many bytes the PLT stub at `address` has put on top of the return address.
    pub(crate) fn pushed_by_stub(&self, address: u64) -> Option<u64> {
        let section = self.stubs.iter().find(|section| section.contains(&address))?;
        let stubs = self.elf().bytes_at(section.start, section.end - section.start)?;
        branches::pushed_by_stub(section.start, stubs, address)
    }

    fn function_code(&self, address: u64) -> Option<(u64, &[u8])> {
        let extent = self.fde_extent(address)?;
        Some((extent.start, self.elf().bytes_at(extent.start, extent.end - extent.start)?))
    }
}
