//! What a thread remembers between the calls that show its stretches of work. It starts as zeros.

use slowcall_record::Ticks;

use crate::idle::routine::{Routine, Verdict, Wait};

#[derive(Clone, Copy, Default)]
pub struct StallState {
    /// The process and the recording that the rest is true of.
    pub owner: u64,
    pub routine: Routine,
    pub awaited: Awaited,
    pub requests: Requests,
    pub held: Held,
    /// The objects of the descriptors through which it reads from its connection and writes to it, if they differ.
    pub twins: [u32; 2],
    /// The index of its loop in the recording.
    pub loop_index: u8,
    pub has_loop: bool,
    /// How often it has looked a loop up, up to a limit.
    pub look_ups: u8,
    /// When it last closed a client, or wrote to its connection in a loop that has only one.
    pub answered_at: Ticks,
}

/// The call whose return the thread is to hear of.
#[derive(Clone, Copy, Default)]
pub struct Awaited {
    /// Its return slot, or zero if there is none.
    pub slot: usize,
    /// What tells its return from others at that slot.
    pub token: u64,
    /// Where it puts the first bytes that it reads, or the mutex that it waits for, or zero.
    pub buffer: usize,
    pub buffer_len: u32,
    /// The descriptor that it reads or waits on, or else a negative number.
    pub descriptor: i32,
    /// When it began, unless that does not matter.
    pub since: Ticks,
    pub wait: Wait,
    pub verdict: Verdict,
    /// A [`slowcall_protocol::WaitCall`].
    pub call: u8,
    /// A hook is waiting for the same return.
    pub is_shared: bool,
    /// The data that it gives is a client's.
    pub is_from_client: bool,
    /// It leaves that data to be read again.
    pub is_peek: bool,
    pub is_lock: bool,
}

/// The mutex that the thread last waited for, until it is seen to release it.
#[derive(Clone, Copy, Default)]
pub struct Held {
    /// Zero if there is none.
    pub address: usize,
    /// When the wait began.
    pub since: Ticks,
    /// When it ended.
    pub taken_at: Ticks,
    /// Its release is not seen, but it names its owner.
    pub is_pthread: bool,
}

/// The request lines of the present stretch.
#[derive(Clone, Copy, Default)]
pub struct Requests {
    /// When the latest was read, or zero once its time is over.
    pub since: Ticks,
    /// The longest time that one has taken.
    pub longest: Ticks,
    /// The client of the latest.
    pub client: u32,
    /// How many there have been, up to a limit.
    pub count: u8,
    /// Which of the stretch's two rooms holds the latest.
    pub latest: u8,
    /// Which holds the one that has taken the longest, from one.
    pub slowest: u8,
    /// The latest has had no answer.
    pub is_unanswered: bool,
    /// The thread has written to no client since it was read.
    pub may_go_on: bool,
    /// An earlier one had had none when it was read.
    pub is_queued: bool,
    /// The loop has not waited since it read the latest, but only polled. asyncio runs a handler in its next round.
    pub is_put_off: bool,
}
