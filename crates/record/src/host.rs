//! How a copy of the library hands its global frames to the agent, which may be of another release.
//!
//! Each copy has a [`Slot`] in a section of its own. The command line finds it there, checks its version, and has the
//! agent put its [`Host`] in it. Any change to this module needs a new [`VERSION`].

use core::ffi::c_void;
use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

/// The section that holds a module's slots.
pub const SECTION: &str = ".slowcall.host";
/// The first word of a slot.
pub const VERSION: u64 = 1;

/// Where a copy of the library learns of the agent.
#[derive(Debug)]
#[repr(C)]
pub struct Slot {
    version: u64,
    host: AtomicPtr<Host>,
}

impl Slot {
    /// One with no host.
    pub const fn empty() -> Self {
        Self { version: VERSION, host: AtomicPtr::new(core::ptr::null_mut()) }
    }

    /// Fills it.
    pub fn announce(&self, host: &'static Host) {
        self.host.store(core::ptr::from_ref(host).cast_mut(), Ordering::Release);
    }

    /// The agent's functions, if it has announced itself.
    #[inline(always)]
    pub fn host(&self) -> Option<&'static Host> {
        // SAFETY: it is null or was a static reference, and the agent is never unloaded.
        unsafe { self.host.load(Ordering::Acquire).as_ref() }
    }
}

/// The agent's functions for frames.
#[derive(Debug)]
#[repr(C)]
pub struct Host {
    /// Opens a frame with these call flags, and gives a ticket, or zero. `known` is the agent's note of that name, and
    /// starts as zero.
    pub enter: unsafe extern "C" fn(name: *const u8, len: usize, known: &AtomicU64, flags: u32) -> u64,
    /// Closes it, on the same thread.
    pub leave: unsafe extern "C" fn(ticket: u64, ending: &Ending),
}

/// How a frame ends.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Ending {
    /// One of [`endings`].
    pub kind: u32,
    /// Whether it was left by a panic or an exception.
    pub is_unwound: bool,
    /// Whether the times here are ticks of the CPU's counter, rather than nanoseconds.
    pub uses_counter: bool,
    /// How long ago the call began.
    pub age: u64,
    /// The time in its earlier polls, or for a span in its children.
    pub busy: u64,
    /// How many earlier polls there were.
    pub polls: u64,
    /// Gives the words for a worst call, which last until `leave` returns.
    pub describe: unsafe extern "C" fn(context: *mut c_void, words: &mut Words),
    /// What `describe` needs.
    pub context: *mut c_void,
}

/// The values of [`Ending::kind`].
pub mod endings {
    /// An ordinary frame.
    pub const WHOLE: u32 = 0;
    /// A poll that is not its call's last.
    pub const PAUSED: u32 = 1;
    /// The last poll.
    pub const FINISHED: u32 = 2;
    /// A call that began before its frame was opened.
    pub const SPAN: u32 = 3;
    /// A frame that only gave a path to those inside it.
    pub const PLACEHOLDER: u32 = 4;
    /// A frame for which no clock is read.
    pub const UNTIMED: u32 = 5;
}

/// A worst call's description and its stack, as addresses and lengths. Either may be empty.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Words {
    /// The description.
    pub description: [usize; 2],
    /// The stack, as [`crate::explanation::Stack::Text`] has it.
    pub stack: [usize; 2],
}
