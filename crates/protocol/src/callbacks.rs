//! How the agent calls code that the library gave it. Hooked functions run as their originals meanwhile.
//!
//! The library keeps each of these alive until a [`crate::Command::Quiesce`] has said that no thread is using it.

use core::ffi::c_void;
use core::sync::atomic::AtomicPtr;

/// A hooked call, at its entry or its end.
#[derive(Debug)]
#[repr(C)]
pub struct Invocation {
    /// The saved registers, which are restored from there. Null for a call that was unwound.
    pub registers: *mut c_void,
    /// Where the call's return address is on the stack.
    pub slot: usize,
    /// Where it will really return to.
    pub return_address: usize,
    /// The function, for a listener.
    pub function: usize,
    /// How many calls of the same recording are open above it.
    pub depth: usize,
    /// What `errno` was, and will be set to afterwards.
    pub errno: i32,
    /// Its cost, when a worst call is described.
    pub cost: u64,
    /// What was noted at entry, when a worst call is described.
    pub noted: *const u8,
    /// Room to write in: a listener's data for this call, or a note.
    pub room: *mut u8,
    /// The size of that room.
    pub room_len: usize,
    /// What the callback has to say: a sampler's reading, or the length of a note.
    pub answer: u64,
}

/// A function and what it needs. It says whether it succeeded, and never unwinds.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Callback {
    /// The function.
    pub call: unsafe extern "C" fn(context: *const c_void, invocation: &mut Invocation) -> bool,
    /// Its first argument.
    pub context: *const c_void,
}

/// A word of an array that the library has for each thread. The agent asks once where a thread's array is, and from
/// then on reads the word with no callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadWord {
    /// The address of a [`Callback`] that answers with the address of the calling thread's array. That array stays in
    /// place for as long as its thread and the recording last.
    pub locator: u64,
    /// Which word of the array it is.
    pub index: u8,
}

impl ThreadWord {
    /// As a sampler's argument. The top byte of an address in user space is zero.
    pub fn to_word(self) -> u64 {
        self.locator << u8::BITS | u64::from(self.index)
    }

    /// The inverse of [`Self::to_word`].
    #[inline(always)]
    pub fn from_word(word: u64) -> Self {
        Self { locator: word >> u8::BITS, index: word as u8 }
    }
}

/// One listener on one function.
#[derive(Debug)]
#[repr(C)]
pub struct Attachment {
    /// The function's next, which is the agent's to set.
    pub next: AtomicPtr<Attachment>,
    /// Tells it from every other that this process has had.
    pub id: u64,
    /// The size of its data for each call.
    pub data_len: usize,
    /// Runs at entry, and says whether `leave` is to run for this call.
    pub enter: Callback,
    /// Runs at return.
    pub leave: Callback,
}
