//! Calls that have not ended, and the blocks of threads that have.

use slowcall_record::layout::call_flags::{DEAD, SAMPLED, STACK_BOUNDARY};
use slowcall_record::layout::{Call, Untimed, block_flags};
use slowcall_record::{Measure, Offset, Outcome, Owner, Recorder, Word, Writer};

use crate::Description;

/// A thread's innermost open call, as it was at one moment.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub(crate) owner: Owner,
    /// The open calls, outermost first.
    pub(crate) functions: Vec<Offset>,
    /// Its own, then those of the described calls above it, innermost first.
    pub(crate) descriptions: Vec<Description>,
    pub(crate) elapsed: u64,
}

impl Unfinished {
    const TRIES: usize = 4;
    const MOST_CONTEXT: usize = 8;

    /// Only reads, so the block's owner may be running.
    pub(crate) fn read(writer: &Writer, now: u64) -> Option<Self> {
        (0..Self::TRIES).find_map(|_| {
            let depth = (1..=writer.depth()).rev().find(|&depth| is_live(writer.call(depth)))?;
            let innermost = writer.call(depth);
            let identity = || (innermost.start.get(), innermost.node.get(), innermost.serial.get());
            let before = identity();
            let above = (1..depth).rev().map(|depth| writer.call(depth));
            let above: Vec<_> =
                above.take_while(|call| call.flags.get() & STACK_BOUNDARY == 0).filter(|call| is_live(call)).collect();
            let describe = |call: &Call| Description {
                head: writer.describe(call),
                entry_notes: writer.notes_of(call).iter().map(Word::get).collect(),
                return_notes: Vec::new(),
            };
            let context = above.iter().copied().filter(|call| writer.is_described(call)).take(Self::MOST_CONTEXT);
            let ended = Some(writer.block().ended.get()).filter(|&ended| ended != 0);
            let unfinished = Self {
                owner: writer.owner(),
                functions: above
                    .iter()
                    .copied()
                    .rev()
                    .chain([innermost])
                    .map(|call| writer.function_of(call))
                    .collect(),
                descriptions: [innermost].into_iter().chain(context).map(describe).collect(),
                // A start of zero means that no clock was read.
                elapsed: if before.0 == 0 { 0 } else { ended.unwrap_or(now).saturating_sub(before.0) },
            };
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
            (writer.depth() >= depth && identity() == before).then_some(unfinished)
        })
    }
}

fn is_live(call: &Call) -> bool {
    call.flags.get() & (DEAD | STACK_BOUNDARY) == 0
}

/// Frees the thread slot of `owner`, which is known to have ended by `now`. With `report`, gives the call that it was in;
/// otherwise its open calls become untimed.
pub fn reclaim(recorder: &Recorder, thread_slot: usize, owner: Owner, now: u64, report: bool) -> Option<Unfinished> {
    let mut writer = recorder.seize(thread_slot, |writer| writer.owner() == owner)?;
    let block = writer.block();
    if block.flags.get() & block_flags::EXECUTING != 0 {
        for _ in 0..writer.depth() {
            if !is_live(writer.top()) || writer.top().flags.get() & SAMPLED != 0 {
                writer.abandon(writer.depth(), Untimed::ProcessEnded);
            } else if let Some(closed) = writer.close(block.ended.get(), Outcome::Unwound, Measure::Wall)
                && closed.is_worst
            {
                writer.keep(&closed, &[], None);
            }
        }
    }
    let unfinished = Unfinished::read(&writer, now).filter(|_| report);
    writer.release(if unfinished.is_some() { Untimed::InFlight } else { Untimed::ProcessEnded });
    unfinished
}
