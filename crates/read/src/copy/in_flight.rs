//! Calls that have not ended, and the blocks of threads that have.

use std::sync::atomic::{Ordering, fence};

use slowcall_record::layout::call_flags::{DEAD, FRAME, SAMPLED, STACK_BOUNDARY};
use slowcall_record::layout::{Call, FunctionRecord, Step, Untimed, block_flags};
use slowcall_record::notes::DescriptionHead;
use slowcall_record::{Measure, Offset, Outcome, Owner, Recorder, Ticks, Word, Writer};

use crate::description::Description;

/// A thread's innermost open call, as it was at one moment.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub(crate) owner: Owner,
    /// The open calls, outermost first.
    pub(crate) functions: Vec<Offset>,
    /// Its own, then those of the described calls above it, innermost first.
    pub(crate) descriptions: Vec<Description>,
    /// Zero if no clock was read.
    pub(crate) start: Ticks,
    pub(crate) elapsed: Ticks,
    /// Only a span has one.
    pub(crate) latest_step: Option<Step>,
}

impl Unfinished {
    const TRIES: usize = 4;
    const MOST_CONTEXT: usize = 8;

    /// Only reads, so the block's owner may be running.
    pub(crate) fn read(writer: &Writer, now: Ticks) -> Option<Self> {
        (0..Self::TRIES).find_map(|_| Self::read_once(writer, now)).or_else(|| Self::read_stretch(writer, now))
    }

    /// A busy thread is always in some stretch, so only one that is stuck is listed.
    fn read_stretch(writer: &Writer, now: Ticks) -> Option<Self> {
        const STUCK_MICROSECONDS: u64 = 100_000;
        let stretch = writer.stretch();
        let start = stretch.start.get();
        let function = stretch.function.get();
        let recorder = writer.recorder();
        let stuck = Ticks(STUCK_MICROSECONDS * u64::from(recorder.settings().ticks_per_microsecond));
        let elapsed = writer.block().ended_at().unwrap_or(now).saturating_sub(start);
        let is_late = elapsed > stuck.max(recorder.region.at::<FunctionRecord>(function).late_threshold.get());
        let head = DescriptionHead { function, flags: FRAME, entry_words: 0, return_words: 0, arguments: [0; _] };
        let entry_notes = stretch.notes().iter().map(Word::get).collect();
        let descriptions = vec![Description { head, entry_notes, return_notes: Vec::new() }];
        let is_sure = stretch.is_in_doubt.get() == 0 && stretch.start.get() == start;
        (start != Ticks::ZERO && is_late && is_sure).then(|| Self {
            owner: writer.owner(),
            functions: vec![function],
            descriptions,
            start,
            elapsed,
            latest_step: None,
        })
    }

    /// Nothing if no call is open, or if the innermost one ended while it was read.
    fn read_once(writer: &Writer, now: Ticks) -> Option<Self> {
        let depth = (1..=writer.depth()).rev().find(|&depth| is_live(writer.call(depth)))?;
        let innermost = writer.call(depth);
        let identity = || (innermost.start.get(), innermost.node.get(), innermost.serial.get());
        let before = identity();

        let callers = callers_of(writer, depth);
        let mut functions: Vec<_> = callers.iter().rev().map(|call| writer.function_of(call)).collect();
        functions.push(writer.function_of(innermost));
        let mut descriptions = vec![describe(writer, innermost)];
        for caller in callers.iter().filter(|call| writer.is_described(call)).take(Self::MOST_CONTEXT) {
            descriptions.push(describe(writer, caller));
        }
        let elapsed = match before.0 {
            // No clock was read.
            Ticks::ZERO => Ticks::ZERO,
            start => writer.block().ended_at().unwrap_or(now).saturating_sub(start),
        };

        fence(Ordering::Acquire);
        let is_still_open = writer.depth() >= depth && identity() == before;
        is_still_open.then_some(Self {
            owner: writer.owner(),
            functions,
            descriptions,
            start: before.0,
            elapsed,
            latest_step: None,
        })
    }
}

/// The live calls that enclose the one at `depth` on its stack, innermost first.
fn callers_of<'a>(writer: &Writer<'a>, depth: usize) -> Vec<&'a Call> {
    let records = (1..depth).rev().map(|depth| writer.call(depth));
    records.take_while(|call| call.flags.get() & STACK_BOUNDARY == 0).filter(|call| is_live(call)).collect()
}

fn describe(writer: &Writer, call: &Call) -> Description {
    Description {
        head: writer.describe(call),
        entry_notes: writer.notes_of(call).iter().map(Word::get).collect(),
        return_notes: Vec::new(),
    }
}

fn is_live(call: &Call) -> bool {
    call.flags.get() & (DEAD | STACK_BOUNDARY) == 0
}

/// Frees the thread slot of `owner`, which is known to have ended by the clock's reading `now`. With `report`, gives
/// the call that it was in; otherwise its open calls become untimed.
pub fn reclaim(recorder: &Recorder, thread_slot: usize, owner: Owner, now: u64, report: bool) -> Option<Unfinished> {
    let mut writer = recorder.seize(thread_slot, |writer| writer.owner() == owner)?;
    if writer.block().flags.get() & block_flags::EXECUTING != 0 {
        unwind_at_exec(&mut writer);
    }
    let unfinished = Unfinished::read(&writer, Ticks(now)).filter(|_| report);
    writer.release(if unfinished.is_some() { Untimed::InFlight } else { Untimed::ProcessEnded });
    unfinished
}

/// An exec ends its caller's open calls at a known moment, so they are timed.
fn unwind_at_exec(writer: &mut Writer) {
    for _ in 0..writer.depth() {
        if !is_live(writer.top()) || writer.top().flags.get() & SAMPLED != 0 {
            writer.abandon(writer.depth(), Untimed::ProcessEnded);
        } else if let Some(closed) = writer.close(writer.block().ended.get(), Outcome::Unwound, Measure::Wall)
            && closed.is_worst
        {
            writer.keep(&closed, &[], None);
        }
    }
}
