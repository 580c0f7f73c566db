//! What a call's thread was seen to do, and who kept it waiting.

use serde::{Deserialize, Serialize};

use super::is_default;

/// One frame of a stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StackFrame {
    /// The function's name, or an address in its module, such as `0x11a0`, if it has none.
    pub function: String,
    /// The name of the file that holds its code, `[jit]` for generated code, or `[python]`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub module: String,
    /// The source file of the call that it made, or of the instruction that it was at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The line in that file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The line is where the function starts. A JIT's map does not say which of its lines it was at.
    #[serde(skip_serializing_if = "is_default")]
    pub line_is_start: bool,
    /// The compiler inlined it into the next frame.
    #[serde(skip_serializing_if = "is_default")]
    pub inlined: bool,
    /// It is the program's own code, and not that of the system, the language's library or a downloaded package.
    #[serde(skip_serializing_if = "is_default")]
    pub own: bool,
}

impl StackFrame {
    /// The module of a Python function's frame.
    #[doc(hidden)]
    pub const PYTHON: &str = "[python]";
    /// The function of the frame in that module that stands for a garbage collection.
    #[doc(hidden)]
    pub const PYTHON_COLLECTOR: &str = "<gc>";

    /// Whether `-f` could name its function: that is not a JIT's, has a name, and is not inlined here.
    pub fn is_hookable(&self) -> bool {
        // Such as `<module>` and `<lambda>`.
        let is_anonymous = self.is_python() && self.function.ends_with('>');
        self.is_named() && !self.inlined && !self.is_generated() && !self.module.is_empty() && !is_anonymous
    }

    /// Whether it is a Python function's.
    pub fn is_python(&self) -> bool {
        self.module == Self::PYTHON
    }

    /// What `-f` takes for its function.
    #[doc(hidden)]
    pub fn pattern(&self) -> String {
        if !self.is_python() {
            return self.function.clone();
        }
        let path = self.file.as_deref().and_then(|file| file.strip_suffix(".py"));
        match path.and_then(|path| path.trim_end_matches("/__init__").rsplit('/').next()) {
            Some(module) => format!("py:{module}.{}", self.function),
            None => format!("py:{}", self.function),
        }
    }

    /// Whether it is of the function that a profile has under this name, which in Python starts with a module's.
    pub(crate) fn is_of(&self, function: &str) -> bool {
        let rest = function.strip_suffix(&self.function);
        rest.is_some_and(|rest| rest.is_empty() || (self.is_python() && rest.ends_with('.')))
    }

    pub(crate) fn is_generated(&self) -> bool {
        self.module == "[jit]"
    }

    pub(crate) fn is_named(&self) -> bool {
        !self.function.starts_with("0x")
    }
}

/// How a call's time divides among the stacks that were sampled inside it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Inside {
    /// The time that no sample stands for. With the stacks' times it adds up to the call's elapsed time.
    pub unseen: u64,
    /// The part of `unseen` in which the thread had a CPU, and was in the kernel where it may not be sampled.
    #[serde(skip_serializing_if = "is_default")]
    pub in_kernel: u64,
    /// The longest first.
    pub stacks: Vec<InsideStack>,
    /// When the thread was in those stacks, in order. Time that can't be placed has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slices: Vec<Slice>,
}

/// A part of a call's time that a thread spent in one stack. The slices of one list never overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Slice {
    /// The index of its stack, in the `stacks` beside its list.
    pub stack: u32,
    /// When it began, after the start of the call.
    pub start: u64,
    /// Its wall time.
    pub duration: u64,
}

/// What the scheduler knew a thread to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ThreadState {
    /// On a CPU.
    #[default]
    Running,
    /// Asleep in the kernel.
    Blocked,
    /// Waiting for a CPU.
    Runnable,
}

/// What a wait on a futex was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Lock {
    /// A mutex.
    Mutex,
    /// A lock for readers and writers.
    Rwlock,
    /// A condition variable.
    Condvar,
    /// A semaphore.
    Semaphore,
    /// The end of another thread.
    Join,
    /// Python's global interpreter lock.
    Gil,
}

/// A stack, a state of its thread, and the time that the thread spent so.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct InsideStack {
    /// Whether the thread ran.
    pub state: ThreadState,
    /// The system call that it was blocked in. Empty if it was in none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub syscall: String,
    /// What that system call was on: a file, a peer, or a lock's variable. Empty if that is unknown or not recorded.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub on: String,
    /// The kind of lock, if it was blocked on one of a known kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
    /// It was running in the kernel, which supplied pages that this code touched.
    #[serde(skip_serializing_if = "is_default")]
    pub page_faults: bool,
    /// The time that its samples stand for.
    pub time: u64,
    /// The part of that time that is down to the thread that the call waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub waited: u64,
    /// How many samples those are.
    pub samples: u64,
    /// Innermost first. A runnable thread has none.
    pub frames: Vec<StackFrame>,
    /// The outer frames are missing, because they could not be unwound with certainty.
    #[serde(skip_serializing_if = "is_default")]
    pub cut: bool,
}

impl InsideStack {
    /// Whether it stands for many light stacks, whose frames were not kept.
    pub(crate) fn is_remainder(&self) -> bool {
        self.cut && self.frames.is_empty() && self.syscall.is_empty() && self.state != ThreadState::Runnable
    }

    /// The index of the outermost frame of a profiled function. The frames after it are that call's callers.
    pub(crate) fn position_of(&self, function: &str) -> Option<usize> {
        self.frames.iter().rposition(|frame| frame.is_of(function))
    }
}

/// How one thread is known to have kept another waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Relation {
    /// The lock named it as its owner, or it was the thread whose end was awaited.
    #[default]
    Owner,
    /// It ended the wait.
    Waker,
    /// It had the CPU that the other thread was waiting for.
    Rival,
}

/// The thread that kept a call waiting for longest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WaitedFor {
    /// Its process.
    pub pid: u32,
    /// Its id.
    pub tid: u32,
    /// Its name. Empty if unknown.
    pub thread: String,
    /// How it is known.
    pub relation: Relation,
    /// For how long the call waited for it.
    pub time: u64,
    /// What it was seen to do in that time, the longest first.
    pub stacks: Vec<InsideStack>,
    /// When it was in those stacks, in order, on the waiting call's axis.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slices: Vec<Slice>,
}
