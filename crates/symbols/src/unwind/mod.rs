//! Applies the rules of `.eh_frame`: to a function's entry, to one frame, and to a whole stack.
//!
//! A frame is never guessed. Where there is no rule, or a rule needs a value that is not known, unwinding stops.

mod entry;
mod registers;
mod rules;
mod walk;

pub use entry::EntryKind;
pub use registers::{FileAddress, Position, Registers, RuntimeAddress};
pub use rules::UnwindRegisters;
pub use walk::{Frame, LoadedModule, StackWalk};
