//! Gives a worst call the descriptions of those callers that are described only when they return.

use crate::layout::call_flags::UNUSUAL;
use crate::layout::{Call, Function, Worst, function_flags};
use crate::notes::DescriptionHead;
use crate::recorder::Need;
use crate::worst::{append, change};
use crate::{Closed, Word, Writer};

/// The most words of such descriptions that one worst call keeps.
const MOST_WORDS: usize = 1024;

impl<'a> Writer<'a> {
    /// Has the open calls that are described at their return come back to `entry` then.
    pub(crate) fn await_context(&self, entry: &Worst) {
        let mut is_awaiting = false;
        for caller in self.open_calls().filter(|call| self.is_described_at_return(call)) {
            // This keeps the caller's return off the fast path.
            caller.flags.set(caller.flags.get() | UNUSUAL);
            is_awaiting = true;
        }
        if !is_awaiting {
            return;
        }
        let history = self.recorder.history(self.block_offset);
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
        self.is_described_at_return(closed.call)
            && self.recorder.history(self.block_offset).last_awaiting.get() >= closed.call.start.get()
    }

    /// Gives its description to those worst calls. It must come before the call is kept itself.
    #[cold]
    pub fn give_context(&self, closed: &Closed, return_notes: &[Word]) {
        let call = closed.call;
        let head = DescriptionHead { return_words: return_notes.len() as u32, ..self.describe(call) };
        let words = DescriptionHead::WORDS + self.notes_of(call).len() + return_notes.len();
        for offset in &self.recorder.history(self.block_offset).awaiting {
            let entry: &Worst = self.recorder.region.at(offset.get());
            let earlier = self.recorder.words(&entry.late_context);
            if offset.get() == 0 || !self.is_inside_call(entry, call) || earlier.len() + words > MOST_WORDS {
                continue;
            }
            change(&entry.sequence, || {
                let room = self.recorder.make_room(&entry.late_context, earlier.len() + words, Need::Path);
                // The room may have moved.
                for (field, word) in room.iter().zip(earlier) {
                    field.set(word.get());
                }
                let free = room.get(earlier.len()..).unwrap_or_default();
                entry.late_context.used.add(append(free, head, self.notes_of(call), return_notes) as u32);
            });
        }
    }

    /// The path matters too, since a call on another stack can run meanwhile.
    fn is_inside_call(&self, entry: &Worst, call: &Call) -> bool {
        let parent = |&node: &u32| Some(self.node(node).parent()).filter(|&parent| parent < node);
        let mut callers = core::iter::successors(parent(&entry.node.get()), parent);
        entry.start.get() >= call.start.get() && callers.any(|node| node == call.node.get())
    }

    fn is_described_at_return(&self, call: &Call) -> bool {
        let function: &Function = self.recorder.region.at(self.function_of(call));
        function.flags.get() & function_flags::DESCRIBED_AT_RETURN != 0
    }
}
