//! Internal to slowcall: names to addresses and back.
//!
//! This crate reads ELF files, and never the memory of a live process. A plain `u64` address is a file's own virtual
//! address, before the load bias. Only [`StackWalk`] also meets run-time addresses, and there both kinds have types.
//! [`Pattern`] needs no feature; the rest is behind the default feature `elf`.
//!
//! Opening a module and selecting functions delays the start of the profiled program, so everything is lazy: a name is
//! demangled only if its raw bytes could match, and DWARF is read only on request.

#[cfg(feature = "elf")]
mod arch;
#[cfg(feature = "elf")]
mod dwarf;
#[cfg(feature = "elf")]
mod elf;
#[cfg(feature = "elf")]
mod files;
#[cfg(feature = "elf")]
mod module;
#[cfg(feature = "elf")]
mod names;
mod pattern;
#[cfg(feature = "elf")]
mod program;
#[cfg(feature = "elf")]
mod select;
#[cfg(feature = "elf")]
mod unwind;

pub use pattern::{Pattern, PatternError};
#[cfg(feature = "elf")]
pub use {
    dwarf::{
        DebugInfo, Field, FrameBase, Inlined, Language, Location, Parameter, Piece, Signature, SourceFrame, Type,
        TypeId, Validity,
    },
    elf::{Error, Segment},
    files::Root,
    module::{Memo, Module, Target},
    program::{Credentials, Program, Refusal},
    select::{Entry, Function, Variable, VariableError},
    unwind::{
        AnyFrame, CallSites, EntryKind, FileAddress, Frame, GeneratedCode, LoadedModule, Position, Registers,
        RuntimeAddress, StackWalk, UnwindRegisters,
    },
};
