//! The records in recorder memory. All start as zeros, and each is allocated on a cache line of its own.
//!
//! ```text
//! Header ─┬─ thread slots ─► Block (one per thread) ─┬─ open Calls, their notes, History
//!         │                                          └─ Node (one per path) ─► Stats (one per function) ─► Worst
//!         ├─ names ─► FunctionRecord (one per function, for all threads)
//!         ├─ SpanSet, OpenSpan (one per span that has not ended)
//!         ├─ Loops (one entry per place where threads idle)
//!         └─ Watch ─► LateEntry (one per late call that the watcher has yet to take)
//! ```

mod awaits;
mod block;
mod call;
mod figures;
mod header;
pub mod histogram;
mod loops;
mod misuse;
pub mod notes;
mod sections;
mod settings;
mod spans;
mod untimed;
mod usage;
mod watch;

pub use awaits::AwaitRow;
pub use block::{Block, History, block_flags};
pub(crate) use block::{LENGTH_CLASSES, LONG_CALLS_PER_CLASS};
pub use call::{ARGUMENTS, Call, CallKind, ColdCall, FrameView, HookedView, ListenedView, call_flags};
pub use figures::{GROUP_SETS, GROUP_WAYS, Group, Groups, KEY_MULTIPLIER, Node, OVERFLOW, ROOT, Room, Stats, Worst};
pub use header::{FunctionRecord, Header, MAGIC, NAME_BUCKETS, Owner, THREAD_SLOTS, ThreadSlot, function_flags};
pub use loops::{LOOPS, Loop, Loops, Stretch};
pub use misuse::Misuse;
pub use sections::{Section, sections};
pub use settings::Settings;
pub use spans::{AwaitedReturn, Gap, MOST_GAPS, OpenSpan, SPAN_WAYS, SpanHistory, SpanSet, Step, span_state};
pub use untimed::Untimed;
pub use usage::{Baseline, Rounds, Usage, UsageReading};
pub use watch::{AWAITED_FUTEXES, LATE_ENTRIES, LateEntry, WAKES, Wake, Waking, Watch, late_flags};

use crate::memory::Shared;

macro_rules! shared {
    ($($record:ty),*) => {$(
        // SAFETY: it is `repr(C)` and holds only cells and arrays of them.
        unsafe impl Shared for $record {}
    )*};
}
shared!(Header, FunctionRecord, Block, History, Call, ColdCall, Node, Stats, Worst, Groups, Watch, LateEntry);
shared!(Loops, SpanSet, OpenSpan);

const _: () = assert!(size_of::<Block>() == 128 && size_of::<Call>() == 128 && size_of::<Node>() == 128);
