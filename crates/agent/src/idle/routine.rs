//! What a thread has been seen to do, and what follows from that for its next wait.
//!
//! Taking an idle wait for work gives a wrong number, while the opposite only loses a cause. So a wait belongs to a
//! stretch only on evidence: a request that is unanswered, a question that the thread has asked, or a loop that is
//! known to idle elsewhere. All zeros are the state of a new thread.

/// A wait that keeps blocking at one place is the thread's real idle wait after so many times in one stretch.
const REPEATS_FOR_UNPROVEN_LOOP: u8 = 2;
const REPEATS_FOR_PROVEN_POOL: u8 = 64;

/// How a thread waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Class {
    #[default]
    None = 0,
    /// For another thread or process to hand it something.
    Queue,
    /// On one socket.
    Connection,
    /// On many descriptors.
    Multiplexer,
}

/// One call of a function that may block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wait {
    pub class: Class,
    /// Tells what it waits on from other things, or is zero. For a descriptor it is [`object_of`] that.
    pub object: u32,
    /// How many bytes of the thread's stack are in use.
    pub depth: u32,
    /// A hash of its call site and its depth, which stands for its chain of callers.
    pub place: u32,
    /// The place does not tell its callers, since an interpreter's calls take no stack.
    pub is_interpreted: bool,
}

/// What a wait's arguments say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// For a connection.
    Listener,
    /// For a client's data.
    Client,
    /// For data from a socket that may be a client's or an upstream's.
    Socket,
    Upstream,
    /// For a pipe or the like.
    Channel,
    /// For any of a set that holds a client or a listener.
    ServingSet,
    /// For any of another set. Without `is_known` its members are not.
    OtherSet {
        is_known: bool,
    },
    /// For a condition, a semaphore or a futex. With `has_peers`, other threads take turns in this one's multiplexer.
    Condition {
        has_peers: bool,
    },
    /// For a mutex.
    Lock,
    /// For a futex that has the value of a contended mutex.
    FutexLock,
    /// For a mutex that its holders keep while they are idle.
    Turn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Verdict {
    /// It is part of the work.
    #[default]
    Inside = 0,
    /// It is part of the work, unless what follows shows otherwise.
    Doubtful,
    /// It should return at once, and is an idle wait if it does not.
    Tentative,
    /// The thread is idle, and this is its loop's wait.
    Idle,
    /// The thread is idle, but its loop is known by another wait.
    Parked,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Routine {
    /// The wait that its loop is known by.
    pub home: Wait,
    /// Its loop has come round, or for a connection has been seen to block.
    pub is_proven: bool,
    /// Its loop's wait may be for an upstream after all.
    is_guessed: bool,
    /// It has been idle more than once.
    has_begun: bool,
    /// Its loop has had clients.
    serves: bool,
    /// It is in a stretch.
    pub is_open: bool,
    /// The queue in which it has idled, if it has.
    queue: Wait,
    pub work: Work,
}

/// What it has done since its last idle wait.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// The sockets other than clients that it has connected or written to, hashed into a word.
    asked: u64,
    /// The client that it last accepted, read from or wrote to.
    pub touched: u32,
    /// The client whose data it read last, unless it has written to it since.
    pub unanswered: u32,
    /// The client that it wrote to last, unless it has read from one since.
    pub answered: u32,
    /// The place of its last doubtful wait.
    doubted: u32,
    /// How often it has blocked there.
    repeats: u8,
    /// The unanswered data began with a request line.
    pub has_request: bool,
    pub has_io: bool,
    pub has_served: bool,
    /// It has written to a pipe or an eventfd, as a worker does that hands a result back to an event loop.
    pub has_handed_back: bool,
    /// It has answered a client, and then found that it has sent no more.
    is_drained: bool,
    /// It has closed a client, and read from none since.
    has_closed: bool,
    /// A poll has just said that its connection has data.
    pub is_ready: bool,
}

/// A descriptor as a [`Wait::object`].
pub fn object_of(descriptor: i32) -> u32 {
    descriptor.cast_unsigned().wrapping_add(1)
}

pub fn descriptor_of(object: u32) -> i32 {
    object.wrapping_sub(1).cast_signed()
}

fn bit(object: u32) -> u64 {
    1 << (object % u64::BITS)
}

impl Routine {
    #[inline(always)]
    pub fn judge(&self, wait: &Wait, evidence: Evidence) -> Verdict {
        let verdict = match evidence {
            Evidence::Listener => self.judge_client(wait, false),
            Evidence::Client => self.judge_client(wait, true),
            Evidence::Socket => self.judge_socket(wait),
            Evidence::Upstream => self.judge_upstream(wait),
            Evidence::ServingSet => Verdict::Idle,
            Evidence::OtherSet { is_known } => self.judge_set(wait, is_known),
            Evidence::Channel if self.is_open && self.home.class != Class::Queue && self.queue.place != wait.place => {
                Verdict::Inside
            }
            Evidence::Channel => self.judge_queue(wait, false),
            Evidence::Condition { has_peers } => self.judge_queue(wait, has_peers),
            // A condition's futex passes through the value of a contended mutex.
            Evidence::FutexLock if self.queue.place == wait.place => self.judge_queue(wait, false),
            Evidence::Lock | Evidence::FutexLock => Verdict::Inside,
            Evidence::Turn => Verdict::Parked,
        };
        match verdict {
            // What passes for a request here may be an upstream's reply.
            Verdict::Doubtful if self.is_guessed && wait.class == Class::Queue => Verdict::Parked,
            Verdict::Doubtful if self.is_guessed => Verdict::Idle,
            Verdict::Doubtful if self.keeps_blocking_at(wait) => Verdict::Idle,
            Verdict::Doubtful if !self.is_open => Verdict::Inside,
            verdict => verdict,
        }
    }

    /// An event loop reads what it has been told is there, and then it may try for more.
    #[inline(always)]
    fn judge_client(&self, wait: &Wait, is_read: bool) -> Verdict {
        let work = &self.work;
        if !self.is_open {
            return Verdict::Idle;
        }
        if self.home.class != Class::Multiplexer {
            let is_own = self.home.object == wait.object;
            // A backend that has greeted the program passes for a client.
            let is_question = is_read && !is_own && work.unanswered == self.home.object && work.answered == wait.object;
            return match (work.is_ready && is_own, is_question) {
                (true, _) => Verdict::Inside,
                (_, true) => Verdict::Doubtful,
                _ => Verdict::Idle,
            };
        }
        let is_first = work.touched != wait.object;
        let is_rest_of_request = work.has_request && work.unanswered == wait.object;
        if is_read && self.is_proven && (is_first || is_rest_of_request) { Verdict::Inside } else { Verdict::Tentative }
    }

    fn judge_socket(&self, wait: &Wait) -> Verdict {
        if !self.has_asked(wait.object) || self.home.object == wait.object {
            self.judge_client(wait, true)
        } else if self.is_open && self.home.class != Class::Queue {
            Verdict::Doubtful
        } else {
            Verdict::Idle
        }
    }

    /// A subscriber's work comes from an upstream, unasked or after an acknowledgement.
    fn judge_upstream(&self, wait: &Wait) -> Verdict {
        if self.home.object == wait.object && self.home.place == wait.place {
            Verdict::Idle
        } else if self.has_asked(wait.object) || self.home.class == Class::Multiplexer {
            Verdict::Inside
        } else if self.is_open {
            Verdict::Doubtful
        } else {
            Verdict::Idle
        }
    }

    fn judge_set(&self, wait: &Wait, is_known: bool) -> Verdict {
        let is_deeper = wait.depth > self.home.depth;
        let is_inside = match self.home.class {
            _ if !self.is_open || self.work.is_drained => false,
            Class::Multiplexer => !self.is_home(wait) && (self.serves || is_deeper),
            Class::Connection => self.work.unanswered != 0 && (self.is_proven || is_known),
            Class::Queue | Class::None => self.work.asked != 0 || (is_known && is_deeper),
        };
        if is_inside { Verdict::Doubtful } else { Verdict::Idle }
    }

    fn judge_queue(&self, wait: &Wait, has_peers: bool) -> Verdict {
        let is_pending = self.work.unanswered != 0;
        let is_deeper = |than: &Wait| than.class != Class::None && wait.depth > than.depth;
        let is_inside = match self.home.class {
            _ if self.queue.place == wait.place && !(wait.is_interpreted && is_pending) => false,
            _ if !self.is_open => is_pending,
            Class::Queue | Class::None => !self.is_home(wait) && is_deeper(&self.home),
            Class::Connection => is_pending,
            // One worker of a pool waits in the multiplexer, and the others wait for their turn.
            Class::Multiplexer if has_peers => is_deeper(&self.queue),
            Class::Multiplexer => !self.work.has_closed,
        };
        match self.home.class {
            _ if is_inside => Verdict::Doubtful,
            Class::Queue => Verdict::Idle,
            _ => self.parked(),
        }
    }

    fn parked(&self) -> Verdict {
        if self.home.class == Class::None { Verdict::Idle } else { Verdict::Parked }
    }

    fn keeps_blocking_at(&self, wait: &Wait) -> bool {
        let enough = match self.home.class {
            _ if !self.is_proven => REPEATS_FOR_UNPROVEN_LOOP,
            Class::Queue => REPEATS_FOR_PROVEN_POOL,
            _ => return false,
        };
        self.work.doubted == wait.place && self.work.repeats >= enough && self.work.unanswered == 0
    }

    pub fn has_parked(&self) -> bool {
        self.queue.class != Class::None
    }

    pub fn has_asked(&self, object: u32) -> bool {
        self.work.asked & bit(object) != 0
    }

    /// Whether a wait is that of the thread's present loop.
    #[inline(always)]
    pub fn is_home(&self, wait: &Wait) -> bool {
        let is_same_object = wait.object != 0 && wait.object == self.home.object;
        let is_same_place = wait.place == self.home.place;
        // Two sets can be waited for from one place.
        let is_other_set = wait.class == Class::Multiplexer && wait.object != self.home.object;
        wait.class == self.home.class && (is_same_object || (is_same_place && !is_other_set))
    }

    /// Whether what the thread has done since its last answer may be its shut-down, given that it is now parking.
    pub fn is_winding_down(&self) -> bool {
        self.home.class == Class::Connection || self.work.has_closed
    }

    /// Whether the thread only passes connections on, and so is idle while it waits for those that serve them.
    pub fn is_between_requests(&self) -> bool {
        self.home.class == Class::Connection && self.work.unanswered == 0
    }

    /// Whether the stretch that this idle wait ends is one to count.
    #[inline(always)]
    pub fn counts_until(&self, wait: &Wait, verdict: Verdict) -> bool {
        let work = &self.work;
        let held_idle_wait = work.doubted == wait.place;
        // The thread handed its request on, so its doubtful wait was for the next one.
        let has_left_request = self.home.class == Class::Connection
            && work.doubted != 0
            && work.unanswered != 0
            && work.unanswered != wait.object;
        let has_served = work.has_served && (self.has_begun || work.unanswered != 0 || work.answered != 0);
        let was_start_up = verdict == Verdict::Idle && !self.is_home(wait) && !has_served;
        !held_idle_wait && !has_left_request && !was_start_up
    }

    /// The thread is entering an idle wait. Says whether that is another loop's.
    #[inline(always)]
    pub fn go_idle(&mut self, wait: &Wait, verdict: Verdict, evidence: Evidence) -> bool {
        let is_new = verdict == Verdict::Idle && !self.is_home(wait);
        self.serves |= self.work.has_served;
        self.has_begun |= self.is_open;
        if is_new {
            self.is_proven = false;
            self.is_guessed = evidence == Evidence::Socket && self.has_asked(wait.object);
            self.serves = false;
        } else if wait.class != Class::Connection {
            self.is_proven = true;
        }
        if verdict == Verdict::Idle {
            self.home = *wait;
            self.is_guessed &= evidence != Evidence::Client;
        }
        let is_first_queue = self.queue.class == Class::None || wait.depth < self.queue.depth;
        let is_sure = match evidence {
            Evidence::Condition { has_peers: true } => is_first_queue && self.work.unanswered == 0,
            Evidence::Turn => false,
            _ => verdict == Verdict::Idle || self.home.class == Class::Connection,
        };
        if wait.class == Class::Queue && is_sure && !self.is_guessed {
            self.queue = *wait;
        }
        self.is_open = false;
        is_new
    }

    /// The thread is back from an idle wait with something to do.
    #[inline(always)]
    pub fn begin(&mut self) {
        self.is_open = true;
        self.work = Work::default();
    }

    /// The thread is done with its connection, and does not come back to its loop's wait by itself.
    pub fn stop(&mut self) {
        self.is_open = false;
        self.work = Work::default();
    }
}

impl Work {
    pub fn accepted(&mut self, client: u32) {
        self.touch(client);
    }

    #[inline(always)]
    pub fn read_from(&mut self, client: u32) {
        self.touch(client);
        self.has_request &= self.unanswered == client;
        self.unanswered = client;
        self.answered = 0;
        self.has_closed = false;
    }

    #[inline(always)]
    pub fn wrote_to(&mut self, client: u32) {
        self.touch(client);
        self.answered = client;
        self.forget(client);
    }

    pub fn found_empty(&mut self, client: u32) {
        self.is_drained = self.answered == client;
    }

    pub fn closed(&mut self, client: u32) {
        self.has_closed = true;
        self.forget(client);
    }

    pub fn has_closed(&self) -> bool {
        self.has_closed
    }

    pub fn asked(&mut self, upstream: u32) {
        self.asked |= bit(upstream);
        self.has_io = true;
    }

    /// The thread is entering a doubtful wait.
    pub fn doubt(&mut self, wait: &Wait) {
        if core::mem::replace(&mut self.doubted, wait.place) != wait.place {
            self.repeats = 0;
        }
    }

    /// That wait has blocked.
    pub fn blocked(&mut self) {
        self.repeats = self.repeats.saturating_add(1);
    }

    #[inline(always)]
    fn touch(&mut self, client: u32) {
        self.touched = client;
        self.has_io = true;
        self.has_served = true;
        self.is_drained = false;
        self.is_ready = false;
    }

    #[inline(always)]
    fn forget(&mut self, client: u32) {
        if self.unanswered == client {
            self.unanswered = 0;
            self.has_request = false;
        }
    }
}
