//! The things that time is spent on.

use std::sync::Arc;

use slowcall_profile::{Lock, Relation};
use slowcall_record::Owner;

use crate::kernel::Name;
use crate::stacks::{Place, Stack};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Activity {
    pub state: State,
    pub stack: Stack,
}

impl Activity {
    pub fn without_stack(state: State) -> Arc<Self> {
        Arc::new(Self { state, stack: Stack::default() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Running,
    /// In the kernel, for the page faults of its stack's code.
    Faulting,
    /// In the kernel, where it may not be sampled.
    InKernel,
    Runnable,
    Blocked(Wait),
}

impl State {
    /// The address of the GIL, if that is what it waits for.
    pub fn awaited_gil(&self) -> Option<u64> {
        match self {
            Self::Blocked(wait) if wait.lock == Some(Lock::Gil) => wait.futex,
            _ => None,
        }
    }

    pub fn awaited(&self) -> Option<Awaited> {
        match self {
            Self::Blocked(wait) => wait.futex.map(Awaited::Futex),
            Self::Runnable => Some(Awaited::Cpu),
            Self::Running | Self::Faulting | Self::InKernel => None,
        }
    }
}

/// What another thread can keep a thread waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Awaited {
    Futex(u64),
    Cpu,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wait {
    /// Empty if it is in none.
    pub syscall: &'static str,
    pub on: Option<Name>,
    /// The address of the futex, if that is what it waits on.
    pub futex: Option<u64>,
    /// Where that futex is, should it be part of a global variable.
    pub variable: Option<Place>,
    /// What the futex is part of, where its contents tell.
    pub lock: Option<Lock>,
}

/// A thread that kept another waiting.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Other {
    /// As the profile has those of its calls.
    pub id: Owner,
    pub name: String,
    pub relation: Relation,
}

/// Time that is another thread's doing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Blame {
    /// The wait itself. `woken_as` is the kind of lock that the way of waking it has shown a futex to be in.
    Wait { other: Arc<Other>, awaited: Awaited, woken_as: Option<Lock> },
    /// What the other thread did in that time.
    Meanwhile { other: Arc<Other>, activity: Arc<Activity> },
}
