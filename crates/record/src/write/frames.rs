//! Frames: calls that the program brackets itself, and may bracket wrongly.

use super::writer::{CALL, Writer};
use crate::clock::Ticks;
use crate::layout::call_flags::{DEAD, FRAME, NO_ARGUMENTS, RESUMED};
use crate::layout::{Call, Misuse, Untimed};
use crate::memory::{Offset, Word};

/// Names one open frame, as `node << 32 | serial << 16 | depth`. It is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u64);

impl Ticket {
    #[inline(always)]
    fn of(depth: usize, call: &Call) -> Self {
        Self(u64::from(call.node.get()) << 32 | u64::from(call.serial.get() as u16) << 16 | depth as u64)
    }

    /// The depth of its record.
    #[inline(always)]
    pub fn depth(self) -> usize {
        usize::from(self.0 as u16)
    }
}

/// A frame whose ticket has been checked.
#[derive(Clone, Copy)]
pub struct OpenFrame<'a> {
    /// Its record.
    pub call: &'a Call,
    pub(super) ticket: Ticket,
}

impl<'a> Writer<'a> {
    /// Counts a frame and makes its record ready for [`Writer::begin`], unless it can't have one.
    #[inline(always)]
    pub fn prepare_frame(&mut self, function: Offset, flags: u32) -> Option<(&'a Call, Ticket)> {
        let depth = self.depth() + 1;
        if depth > self.recorder.settings.max_depth as usize {
            self.refuse_frame(function, flags);
            return None;
        }
        let call = self.prepare(function, flags | FRAME | NO_ARGUMENTS)?;
        call.return_slot.set(0);
        call.as_frame().unrecorded_frames.set(0);
        Some((call, Ticket::of(depth, call)))
    }

    /// The same for a call in an interpreter, whose depth is no misuse.
    #[inline(always)]
    pub fn prepare_interpreted(&mut self, function: Offset, flags: u32) -> Option<&'a Call> {
        if flags & RESUMED != 0 && self.depth() >= self.recorder.settings.max_depth as usize {
            return None;
        }
        let call = self.prepare(function, flags | FRAME | NO_ARGUMENTS)?;
        call.return_slot.set(0);
        call.as_frame().unrecorded_frames.set(0);
        Some(call)
    }

    /// Leaves a call untimed that has been counted, and has no open record that would say so.
    #[cold]
    pub fn give_up_suspended(&mut self, function: Offset, reason: Untimed) {
        if let Some(stats) = self.stats_of(function) {
            self.count_untimed(stats, reason);
        }
    }

    #[cold]
    fn refuse_frame(&mut self, function: Offset, flags: u32) {
        if flags & RESUMED == 0 {
            self.recorder.misuse(Misuse::TooDeep);
            self.count(function, Untimed::TooDeep);
        }
    }

    /// The ticket of the innermost record.
    #[inline(always)]
    pub fn top_ticket(&self) -> Ticket {
        Ticket::of(self.depth(), self.top())
    }

    /// The ticket of the record at `depth`.
    pub fn ticket_at(&self, depth: usize) -> Ticket {
        Ticket::of(depth, self.call(depth))
    }

    /// The frame of a ticket, if it is still open.
    pub fn frame(&self, ticket: Ticket) -> Option<OpenFrame<'a>> {
        let call = self.call(ticket.depth());
        let is_open = (1..=self.depth()).contains(&ticket.depth()) && call.flags.get() & (FRAME | DEAD) == FRAME;
        (is_open && Ticket::of(ticket.depth(), call) == ticket).then_some(OpenFrame { call, ticket })
    }

    /// Ends the innermost frame without reading a clock.
    #[inline(always)]
    pub fn leave_untimed(&mut self, reason: Untimed) {
        let depth = self.depth();
        let call = self.call(depth);
        if call.flags.get() & RESUMED == 0 {
            self.count_untimed(self.node(call.node.get()).stats.get(), reason);
        }
        // Its timed children have their own self time, which the parent must not claim again.
        self.pop(depth, call.children.get());
    }

    /// Removes the innermost frame, which only gave a path to those inside it.
    pub(super) fn discard_placeholder(&mut self) {
        self.pop(self.depth(), Ticks::ZERO);
    }

    #[inline(always)]
    fn pop(&mut self, depth: usize, children: Ticks) {
        let Some(below) = depth.checked_sub(1) else { return };
        let parent = self.call(below);
        if children != Ticks::ZERO {
            parent.children.add(children);
        }
        self.block().top.set(below as u32 * CALL);
        if parent.flags.get() & DEAD != 0 {
            self.remove_dead();
        }
    }

    /// How many frames that got no record are open inside the innermost record.
    #[inline(always)]
    pub fn unrecorded_frames(&self) -> &'a Word {
        self.top().as_frame().unrecorded_frames
    }
}
