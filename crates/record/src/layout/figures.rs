//! What has been measured: paths, functions, worst calls and groups.

use super::call::Call;
use super::histogram;
use super::untimed::Untimed;
use crate::clock::Ticks;
use crate::memory::{Half, TickWord, Word};

/// The parent of a node at the top of the tree.
pub const ROOT: u32 = 0;
/// The parent of a function's home node, which takes the calls whose own path did not fit.
pub const OVERFLOW: u32 = 1;
/// The multiplier of every hash here. See `Node::hash`.
pub const KEY_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// One path of one block's call tree.
#[repr(C)]
pub struct Node {
    /// The parent node in the upper half, the [`super::FunctionRecord`] in the lower.
    pub key: Word,
    /// The next older node in its bucket. Offsets fall along every chain, which bounds a walk.
    pub chain: Half,
    /// The [`Stats`] of its function.
    pub stats: Half,
    /// Calls opened.
    pub calls: Word,
    /// Ticks of the calls closed.
    pub total: TickWord,
    /// The same, less their timed children.
    pub self_time: TickWord,
    /// The [`Call::serial`] of the parent call that it last ran under.
    pub parent_serial: Word,
    /// Its calls before that parent call.
    pub calls_before: Word,
    /// Its total before that parent call.
    pub total_before: TickWord,
    /// The block's next older node. From here on, no ordinary call writes anything.
    pub older: Half,
    /// Nonzero where an ancestor is the same function.
    pub recursive: Half,
    /// Its newest child.
    pub child: Half,
    /// Its parent's next older child.
    pub sibling: Half,
    /// How often the sampling thread found it innermost.
    pub samples: Word,
    /// Its calls under those parent calls that were outliers.
    pub outlier_calls: Word,
    /// The ticks of those calls.
    pub outlier_total: TickWord,
    /// The ticks of the preemptions that asking for the CPU time drew just before its calls.
    pub drawn_before: TickWord,
    /// The same, just after them.
    pub drawn_after: TickWord,
    /// Pads the node to two cache lines.
    pub spare: Word,
}

impl Node {
    /// The key of `function` under `parent`.
    #[inline(always)]
    pub const fn key_of(parent: u32, function: u32) -> u64 {
        (parent as u64) << 32 | function as u64
    }

    /// The bucket of a key, before it is masked to the table's size.
    #[inline(always)]
    pub(crate) const fn hash(key: u64) -> u32 {
        (key.wrapping_mul(KEY_MULTIPLIER) >> 48) as u32
    }

    /// The parent node, [`ROOT`] or [`OVERFLOW`].
    #[inline(always)]
    pub fn parent(&self) -> u32 {
        (self.key.get() >> 32) as u32
    }

    /// Remembers the node's figures so far, if this is its first call under the `parent` call. `calls` is its count.
    #[inline(always)]
    pub(crate) fn start_under(&self, parent: &Call, calls: u64) {
        if self.parent_serial.get() != parent.serial.get() {
            self.parent_serial.set(parent.serial.get());
            self.calls_before.set(calls);
            self.total_before.set(self.total.get());
        }
    }

    /// Its calls and their ticks during a `parent` call, if that is the last one that it ran under.
    pub(crate) fn figures_under(&self, parent: &Call) -> Option<(u64, Ticks)> {
        let calls = self.calls.get().wrapping_sub(self.calls_before.get());
        let total = self.total.get().wrapping_sub(self.total_before.get());
        (self.parent_serial.get() == parent.serial.get()).then_some((calls, total))
    }

    /// The [`super::FunctionRecord`].
    #[inline(always)]
    pub fn function(&self) -> u32 {
        self.key.get() as u32
    }
}

/// One function in one block. Its [`Worst`] entries follow it.
#[repr(C)]
pub struct Stats {
    /// How this record is found, and where calls go that have no node.
    pub home: Node,
    /// The highest cost that needs neither a place among the worst nor one in a timeline. It is always below
    /// [`histogram::SHORT_COSTS`].
    pub ordinary: Word,
    /// The place in `counts` of the latest short call, which is not counted there until the next one ends.
    ///
    /// A store whose address depends on the clock holds up the loads that follow it, which costs a third of a floor.
    pub pending_place: Word,
    /// The cost that a call must exceed to be among the worst.
    pub threshold: Word,
    /// The lowest cost.
    pub min: Word,
    /// The highest cost.
    pub max: Word,
    /// The cost that a call must exceed to be an outlier.
    pub outlier_cost: Word,
    /// How many more calls are to be compared with that cost before it is worked out again.
    pub next_median: Word,
    /// How often it has been worked out.
    pub medians: Word,
    /// How many outliers have had their callees set apart.
    pub outliers: Word,
    /// Timed calls that did not return.
    pub unwound: Word,
    /// Calls that were counted here rather than at a node.
    pub unopened: Word,
    /// The costs of the outermost calls, where a sampler gave them.
    pub sampled_total: Word,
    /// The ticks of the outermost calls that were spent in idle functions.
    pub idle_total: TickWord,
    /// The ticks between the polls of finished calls.
    pub waited_total: TickWord,
    /// The polls of finished calls.
    pub polls: Word,
    /// When the block's first call of it began.
    pub first_start: TickWord,
    /// Its [`Groups`], or zero.
    pub groups: Half,
    /// The calls that had a key while there was no room for [`Groups`].
    pub ungrouped_calls: Word,
    /// Their costs.
    pub ungrouped_total: Word,
    /// The highest of their costs.
    pub ungrouped_max: Word,
    /// Calls that were not timed, opened or not, by [`Untimed`] reason.
    pub untimed: [Word; Untimed::ALL.len()],
    /// A place that stands for no call, and then the timed calls in each bucket. It lacks the pending call.
    pub counts: [Word; 1 + histogram::BUCKETS],
}

impl Stats {
    /// Adds a timed call to the histogram.
    #[inline(always)]
    pub(crate) fn count(&self, cost: u64) {
        if cost < histogram::SHORT_COSTS as u64 {
            self.count_short(cost);
        } else if let Some(count) = self.counts.get(1 + histogram::bucket(cost)) {
            count.add(1);
        }
    }

    /// The same for a cost below [`histogram::SHORT_COSTS`]. Whoever reads the counts first and the pending place
    /// afterwards can't see a call twice.
    #[inline(always)]
    pub(crate) fn count_short(&self, cost: u64) {
        let previous = self.pending_place.get() as u8;
        self.pending_place.set(histogram::SHORT_PLACES[cost as usize % histogram::SHORT_COSTS].into());
        self.counts[usize::from(previous)].add(1);
    }

    /// The bucket of the call that is pending, if there is one.
    pub fn pending_bucket(&self) -> Option<usize> {
        usize::from(self.pending_place.get() as u8).checked_sub(1)
    }

    /// Each bucket from that of the lowest cost to that of the highest, and its calls. While the owner is writing, a
    /// count may be off by one.
    pub fn histogram(&self) -> impl Iterator<Item = (usize, u64)> + Clone {
        let first = histogram::bucket(self.min.get());
        let used = self.counts.get(1 + first..=1 + histogram::bucket(self.max.get())).unwrap_or_default();
        let pending = self.pending_bucket();
        let with_pending =
            move |(bucket, count): (usize, &Word)| (bucket, count.get().wrapping_add((Some(bucket) == pending).into()));
        (first..).zip(used).map(with_pending)
    }
}

/// One of a function's worst calls.
#[repr(C)]
pub struct Worst {
    /// Odd while the entry is being written.
    pub sequence: Word,
    /// Its cost, or zero for an unused entry.
    pub cost: Word,
    /// When it began.
    pub start: TickWord,
    /// Its length.
    pub elapsed: TickWord,
    /// The part of that outside its timed children.
    pub self_time: TickWord,
    /// The part of that in idle functions.
    pub idle: TickWord,
    /// How often it was polled, or zero for a call that ran in one piece.
    pub polls: Word,
    /// The ticks in those polls.
    pub busy: TickWord,
    /// The [`crate::Owner`] that made it.
    pub owner: Word,
    /// Its [`Node`].
    pub node: Half,
    /// Nonzero if it did not return.
    pub unwound: Half,
    /// Nonzero if it is one of [`Stats::outliers`].
    pub set_apart: Half,
    /// Its description, then those of the calls above it, innermost first: see [`crate::notes`].
    pub descriptions: Room,
    /// The descriptions that calls above it got when they returned, innermost first.
    pub late_context: Room,
    /// See [`super::sections`].
    pub explanation: Room,
}

/// A run of words that belongs to one record, and moves when it needs to grow.
#[repr(C)]
pub struct Room {
    /// Where the words are.
    pub start: Half,
    /// How many are in use.
    pub used: Half,
    /// How many there is room for.
    pub capacity: Half,
}

/// A key's hash picks one of this many sets.
pub const GROUP_SETS: usize = 16;
/// How many keys a set holds.
pub const GROUP_WAYS: usize = 16;

/// One function's calls in one block, by key. A new key displaces the lightest of its set.
#[repr(C)]
pub struct Groups {
    /// The hash of each group's key, or zero for a free place.
    pub hashes: [[Word; GROUP_WAYS]; GROUP_SETS],
    /// Each group's total on top of the weight that it started from, or zero for a free place. They lie side by side,
    /// so that a newcomer finds the lightest in two cache lines.
    pub weights: [[Word; GROUP_WAYS]; GROUP_SETS],
    /// The groups.
    pub groups: [[Group; GROUP_WAYS]; GROUP_SETS],
    /// The figures of the groups that were displaced. It has no key.
    pub rest: Group,
    /// Nonzero once there was no memory for a key, after which any newcomer may have had calls before.
    pub refused: Word,
}

impl Groups {
    /// The hash so far is rotated left by this many bits before each word of a key is mixed in.
    pub const HASH_ROTATION: u32 = 23;
    /// The bits of a hash from this one up pick its set.
    pub const SET_SHIFT: u32 = u64::BITS - GROUP_SETS.ilog2();

    /// The hash of the key of a call with these flags. It is never zero.
    #[inline(always)]
    pub(crate) fn hash(key: &[Word], flags: u32) -> u64 {
        let mix =
            |hash: u64, word: &Word| (hash.rotate_left(Self::HASH_ROTATION) ^ word.get()).wrapping_mul(KEY_MULTIPLIER);
        key.iter().fold(u64::from(flags >> 16), mix) | 1
    }
}

/// The calls that share a key.
#[repr(C)]
pub struct Group {
    /// Odd while the place is changing hands.
    pub sequence: Word,
    /// How many calls.
    pub calls: Word,
    /// Their costs.
    pub total: Word,
    /// The highest of their costs.
    pub max: Word,
    /// The weight of the group that it displaced, which its own earlier calls can't exceed. Zero if it had none.
    pub head_start: Word,
    /// The flags of its first call, whose upper half says how to read the key.
    pub flags: Half,
    /// The key, as notes.
    pub key: Room,
    /// Its costliest call.
    pub worst: Worst,
}
