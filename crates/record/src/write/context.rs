//! Gives a worst call the descriptions of those callers that are described only when they return.

use super::allocator::Need;
use super::close::Closed;
use super::worst::append;
use super::writer::Writer;
use crate::layout::call_flags::UNUSUAL;
use crate::layout::notes::DescriptionHead;
use crate::layout::{Call, FunctionRecord, Worst, function_flags};
use crate::memory::{Word, fill, with_sequence};

/// The most words of such descriptions that one worst call keeps.
const MOST_WORDS: usize = 1024;

impl<'a> Writer<'a> {
    /// Marks `entry` as awaiting the descriptions of those open calls that are described only at their return.
    pub(super) fn await_context(&self, entry: &Worst) {
        let mut is_awaiting = false;
        for caller in self.open_calls().filter(|call| self.is_described_at_return(call)) {
            // This keeps the caller's return off the fast path.
            caller.flags.set(caller.flags.get() | UNUSUAL);
            is_awaiting = true;
        }
        if !is_awaiting {
            return;
        }
        let history = self.history();
        history.last_awaiting.set(self.top().start.get());
        let offset = self.recorder.region.offset_of(entry);
        if history.awaiting.iter().all(|known| known.get() != offset) {
            let next = history.awaiting_seen.get() as usize % history.awaiting.len();
            history.awaiting[next].set(offset);
            history.awaiting_seen.add(1);
        }
    }

    /// Whether a worst call inside a call that has just closed awaits its description.
    #[inline]
    pub fn is_awaited(&self, closed: &Closed) -> bool {
        self.is_described_at_return(closed.call) && self.history().last_awaiting.get() >= closed.call.start.get()
    }

    /// Gives a call's description to the worst calls that await it. Do this before the call is kept itself.
    #[cold]
    pub fn give_context(&self, closed: &Closed, return_notes: &[Word]) {
        let call = closed.call;
        let head = DescriptionHead { return_words: return_notes.len() as u32, ..self.describe(call) };
        let words = DescriptionHead::WORDS + self.notes_of(call).len() + return_notes.len();
        for offset in &self.history().awaiting {
            let entry: &Worst = self.recorder.region.at(offset.get());
            let earlier = self.recorder.words(&entry.late_context);
            if offset.get() == 0 || !self.is_inside_call(entry, call) || earlier.len() + words > MOST_WORDS {
                continue;
            }
            with_sequence(&entry.sequence, || {
                let room = self.recorder.make_room(&entry.late_context, earlier.len() + words, Need::Path);
                // The room may have moved.
                fill(room, earlier.iter().map(Word::get));
                let free = room.get(earlier.len()..).unwrap_or_default();
                entry.late_context.used.add(append(free, head, self.notes_of(call), return_notes) as u32);
            });
        }
    }

    /// Whether `entry` was made inside `call`. Times alone can't tell, since a call on another stack can run meanwhile.
    fn is_inside_call(&self, entry: &Worst, call: &Call) -> bool {
        let parent = |&node: &u32| Some(self.node(node).parent()).filter(|&parent| parent < node);
        let mut callers = core::iter::successors(parent(&entry.node.get()), parent);
        entry.start.get() >= call.start.get() && callers.any(|node| node == call.node.get())
    }

    fn is_described_at_return(&self, call: &Call) -> bool {
        let function: &FunctionRecord = self.recorder.region.at(self.function_of(call));
        function.flags.get() & function_flags::DESCRIBED_AT_RETURN != 0
    }
}
