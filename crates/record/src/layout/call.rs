//! The record of an open call. Two of its words mean something else for each kind of record, so views name them.

use core::mem::offset_of;

use crate::memory::{Half, TickWord, Word};

/// Integer arguments kept for every hooked call.
pub const ARGUMENTS: usize = 6;

/// An open call.
#[repr(C)]
pub struct Call {
    /// Where its return address is on the stack, or zero for a record that any call may nest under.
    pub return_slot: Word,
    first_of_kind: Word,
    /// Its [`super::Node`].
    pub node: Half,
    /// The bits in [`call_flags`]. The upper half belongs to whoever opened the call.
    pub flags: Half,
    /// When it began, or zero if no clock was read.
    pub start: TickWord,
    /// The ticks spent so far in its timed children.
    pub children: TickWord,
    /// Which call of its node it is, from one.
    pub serial: Word,
    /// Its first integer arguments.
    pub arguments: [Word; ARGUMENTS],
    /// With [`call_flags::NOTED`], where its notes start among the block's, in words.
    pub notes_start: Half,
    /// With [`call_flags::NOTED`], where they end.
    pub notes_end: Half,
    second_of_kind: Word,
    /// How many words at the end of its notes are its group's key.
    pub key_words: Word,
    /// Pads the record to two cache lines.
    unused: Word,
}

/// The fields of an open call that ordinary calls never touch. Each [`Call`] has one, in an array apart.
#[repr(C)]
pub struct ColdCall {
    /// With [`call_flags::IDLED`], the ticks that it has spent in idle functions.
    pub idle: TickWord,
    /// With [`call_flags::SAMPLED`], what its sampler read at entry.
    pub sampler_reading: Word,
}

/// What a record stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// A timed call of a hooked function.
    Hooked,
    /// A call that only listeners or a replacement wait for. No figures come of it.
    Listened,
    /// A frame.
    Frame,
    /// The edge of another stack.
    StackBoundary,
}

/// The words of a [`CallKind::Hooked`] or [`CallKind::Listened`] call.
pub struct HookedView<'a> {
    /// What tells its return from others at the same return slot.
    pub gate_token: &'a Word,
}

/// The word that only a [`CallKind::Listened`] call has.
pub struct ListenedView<'a> {
    /// The address of the agent's record of the hook.
    pub site: &'a Word,
}

/// The words of a [`CallKind::Frame`], or of the root.
pub struct FrameView<'a> {
    /// The ticket of the same frame in the agent's recording, or zero.
    pub host_ticket: &'a Word,
    /// How many frames that got no record are open just inside it.
    pub unrecorded_frames: &'a Word,
}

impl Call {
    /// Where [`HookedView::gate_token`] is, for hand-written code.
    pub const GATE_TOKEN_AT: usize = offset_of!(Self, first_of_kind);

    /// What it stands for.
    #[inline(always)]
    pub fn kind(&self) -> CallKind {
        match self.flags.get() {
            flags if flags & call_flags::STACK_BOUNDARY != 0 => CallKind::StackBoundary,
            flags if flags & call_flags::FRAME != 0 => CallKind::Frame,
            flags if flags & call_flags::BARE != 0 => CallKind::Listened,
            _ => CallKind::Hooked,
        }
    }

    /// Whether its notes end in a key. Unless it is [`call_flags::UNUSUAL`], that is the whole key of its group.
    #[inline(always)]
    pub fn has_entry_key(&self) -> bool {
        self.flags.get() & call_flags::NOTED != 0 && self.key_words.get() != 0
    }

    /// Its words as a hooked call's.
    #[inline(always)]
    pub fn as_hooked(&self) -> HookedView<'_> {
        HookedView { gate_token: &self.first_of_kind }
    }

    /// Its words as a listened call's.
    #[inline(always)]
    pub fn as_listened(&self) -> ListenedView<'_> {
        ListenedView { site: &self.second_of_kind }
    }

    /// Its words as a frame's.
    #[inline(always)]
    pub fn as_frame(&self) -> FrameView<'_> {
        FrameView { host_ticket: &self.first_of_kind, unrecorded_frames: &self.second_of_kind }
    }

    /// For a frame that stands for a call in an interpreter, the address of the interpreter's own frame.
    #[inline(always)]
    pub fn interpreter_frame(&self) -> &Word {
        &self.first_of_kind
    }

    /// For a [`CallKind::StackBoundary`], the stack pointer at which the stack below it can be resumed, or zero.
    #[inline(always)]
    pub fn resume_address(&self) -> &Word {
        &self.first_of_kind
    }
}

/// The bits of [`Call::flags`].
pub mod call_flags {
    /// Closing it takes more than the common case.
    pub const UNUSUAL: u32 = 1;
    /// Entered by a jump, so that it returns together with the call below.
    pub const TAIL: u32 = 1 << 1;
    /// Entered at a part that the compiler split off its function.
    pub const PART: u32 = 1 << 2;
    /// Its arguments are unknown: a frame's, or those of a clone whose signature is not the source's.
    pub const NO_ARGUMENTS: u32 = 1 << 3;
    /// It has notes.
    pub const NOTED: u32 = 1 << 4;
    /// A frame, which only its own leave may close.
    pub const FRAME: u32 = 1 << 5;
    /// Not a call but the edge of another stack: calls above it are roots.
    pub const STACK_BOUNDARY: u32 = 1 << 6;
    /// Already accounted for, and removed as soon as it is on top.
    pub const DEAD: u32 = 1 << 7;
    /// It went to a home node.
    pub const FOLDED: u32 = 1 << 8;
    /// It went to a home node inside another call of its function.
    pub const FOLDED_RECURSION: u32 = 1 << 9;
    /// An idle function ran inside it.
    pub const IDLED: u32 = 1 << 10;
    /// It only marks a place on the stack: it has no node, and no figures come of it.
    pub const BARE: u32 = 1 << 11;
    /// It continues a call that was counted before, such as a future's.
    pub const RESUMED: u32 = 1 << 12;
    /// Its function is recorded only inside other calls. On a frame, that only its guard may close it.
    pub const SCOPED: u32 = 1 << 13;
    /// Its cost is a sampler's.
    pub const SAMPLED: u32 = 1 << 14;
    /// Its function must see its real return address, so the call is counted and never opened.
    pub const COUNTED_ONLY: u32 = 1 << 15;
}
