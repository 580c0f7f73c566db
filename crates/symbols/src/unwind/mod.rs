//! Applies the rules of `.eh_frame`: to a function's entry, to one frame, and to a whole stack.
//!
//! A frame is never guessed. Where there is no rule, or a rule needs a value that can't be worked out, unwinding stops.
//! A JIT's code has no rules, and is unwound where its instructions show how.

mod calls;
mod entry;
mod generated;
mod plain;
mod recovery;
mod registers;
mod rules;
mod stack;
mod walk;

pub use entry::EntryKind;
pub use generated::{CallSites, GeneratedCode};
pub use registers::{FileAddress, Position, Registers, RuntimeAddress};
pub use rules::UnwindRegisters;
pub use stack::LoadedModule;
pub use walk::{AnyFrame, Frame, StackWalk};
