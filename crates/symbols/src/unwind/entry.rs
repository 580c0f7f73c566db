//! What unwind rules say about how a function is entered, and about its frame.

use std::collections::BTreeMap;

use gimli::{CfaRule, RegisterRule, UnwindContext};

use crate::arch::code;
use crate::arch::stack::{
    DEPTH_AT_ENTRY, FRAME_POINTER, HAS_LINK_REGISTER, RETURN_ADDRESS, RETURN_ADDRESS_AT_ENTRY, SIGN_STATE,
    STACK_POINTER,
};
use crate::module::Module;

/// Whether code is reached by a call, going by its unwind information.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// The return address is where a call leaves it.
    Called,
    /// It is not: `_start`, a signal trampoline, a PLT stub, the middle or the cold part of a function with a frame.
    NotCalled,
    /// No unwind information covers the address.
    Unknown,
}

/// How the canonical frame address is found in some part of a function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FrameShape {
    uses_frame_pointer: bool,
    /// How far below the canonical frame address the register points.
    depth: i64,
}

impl Module {
    /// Whether the code at `address` finds its return address where a call leaves it.
    pub fn entry_kind(&self, address: u64) -> EntryKind {
        // A signal trampoline's FDE starts a byte early, so look for the one that covers the address.
        let Some(fde) = self.fde_at(address) else { return EntryKind::Unknown };
        // Hand-written code, glibc's `_start` for one, states its rules only after the landing pad.
        let past_pad = address + code::landing_pad_len(self.elf().bytes_from(address).unwrap_or_default()) as u64;
        let start = if fde.entry.contains(past_pad) { past_pad } else { address };
        let mut context = UnwindContext::new();
        let Some(row) = fde.row(start, &mut context) else { return EntryKind::Unknown };
        let is_called = !fde.entry.is_signal_trampoline()
            && *row.cfa() == CfaRule::RegisterAndOffset { register: STACK_POINTER, offset: DEPTH_AT_ENTRY }
            && row.register(RETURN_ADDRESS) == RETURN_ADDRESS_AT_ENTRY;
        if is_called { EntryKind::Called } else { EntryKind::NotCalled }
    }

    /// Whether the code at `address` has not saved the return address that its call left in a register.
    pub fn keeps_return_address_in_register(&self, address: u64) -> bool {
        let mut context = UnwindContext::new();
        let row = self.fde_at(address).and_then(|fde| Some(fde.row(address, &mut context)?.register(RETURN_ADDRESS)));
        HAS_LINK_REGISTER && row == Some(None)
    }

    /// Whether the code at `address` has signed its return address, and will check it.
    pub fn signs_return_address(&self, address: u64) -> bool {
        let Some(sign_state) = SIGN_STATE else { return false };
        let mut context = UnwindContext::new();
        let state = self.fde_at(address).and_then(|fde| fde.row(address, &mut context)?.register(sign_state));
        state == Some(RegisterRule::Constant(1))
    }

    /// Whether the code at `address` is known to have something on top of its return address.
    pub(super) fn has_frame_at(&self, address: u64) -> bool {
        self.entry_kind(address) == EntryKind::NotCalled
    }

    /// How far below the canonical frame address this DWARF register points in the body of the function at `address`.
    pub fn steady_depth(&self, address: u64, register: u16) -> Option<i64> {
        let fde = self.fde_at(address)?;
        let mut context = UnwindContext::new();
        let mut rows = fde.entry.rows(&fde.section, &fde.bases, &mut context).ok()?;
        let mut code_lens = BTreeMap::<FrameShape, u64>::new();
        while let Some(row) = rows.next_row().ok()? {
            let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
            let shape = FrameShape { uses_frame_pointer: register != STACK_POINTER, depth: offset };
            let len = code_lens.entry(shape).or_default();
            *len = len.saturating_add(row.end_address().checked_sub(row.start_address())?);
        }
        // A prologue's steps are short, and a path that needs no frame may be long.
        let rank = |&(shape, len): &(FrameShape, u64)| (shape.uses_frame_pointer, shape.depth != DEPTH_AT_ENTRY, len);
        let (body, _) = code_lens.into_iter().max_by_key(rank)?;
        let base = if body.uses_frame_pointer { FRAME_POINTER } else { STACK_POINTER };
        (register == base.0).then_some(body.depth)
    }
}
