//! Internal to slowcall: what the agent and its controllers say to each other.
//!
//! A message is a run of 64-bit words. The same [`Command`]s reach the agent over the supervisor's socket, by a direct
//! call from the library, and by a call that a tracer injects.

#![no_std]

#[cfg(test)]
extern crate std;

mod allocator;
mod arch;
mod callbacks;
mod command;
mod conversation;
pub mod field;
mod hook;
mod mark;
mod opening;
pub mod plan;
pub mod python;
pub mod recipe;
pub mod syscalls;
mod waiting;
mod words;

pub use allocator::AllocatorKind;
pub use callbacks::{Attachment, Callback, Invocation, ThreadWord};
pub use command::{Command, Execute, Injected, recording_options};
pub use conversation::{CONTACT_VARIABLE, Contact, Order, Request};
pub use hook::{Failure, Hook, Probe, SiteRecord, Timed};
pub use mark::{FIRST_MARK, Mark, Passage, PlainKey};
pub use opening::OpenFailure;
pub use waiting::WaitCall;
pub use words::{Builder, Cursor, put_bytes};

/// How many recordings can run at once in one process. Only recording slot zero has a hand-written fast path.
pub const RECORDING_SLOTS: usize = 8;
/// How many counters each thread has, for the samplers that count.
pub const COUNTERS: usize = 12;
/// The counter of allocations.
pub const MALLOCS: usize = 0;
/// The counter of bytes asked for.
pub const MALLOC_BYTES: usize = 1;

/// The C library's functions that can make a page unreadable. An index here is the argument of [`Probe::Remap`].
pub const REMAPPERS: [&str; 9] =
    ["mmap", "munmap", "mprotect", "mremap", "brk", "shmdt", "madvise", "pkey_mprotect", "syscall"];

/// Defines an enum whose variants are numbered in order, with `from_word` to read one back.
#[macro_export]
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            /// The variant with this number.
            #[inline(always)]
            pub fn from_word(word: u64) -> Option<Self> {
                match word {
                    $(_ if word == Self::$variant as u64 => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
