//! Internal to slowcall: names to addresses and back.
//!
//! This crate knows ELF files and never live processes. Every address is a file's own virtual address, before the
//! load bias. [`Pattern`] needs no feature; the rest is behind the default feature `elf`.
//!
//! Opening a module and selecting functions delays the start of the profiled program, so everything is lazy: a name is
//! demangled only if its raw bytes could match, and DWARF is read only on request.

#[cfg(feature = "elf")]
mod debug_file;
#[cfg(feature = "elf")]
mod dwarf;
#[cfg(feature = "elf")]
mod elf;
mod glob;
#[cfg(feature = "elf")]
mod labels;
#[cfg(feature = "elf")]
mod module;
#[cfg(feature = "elf")]
mod names;
#[cfg(feature = "elf")]
mod near;
mod pattern;
#[cfg(feature = "elf")]
mod prefilter;
#[cfg(feature = "elf")]
mod program;
#[cfg(feature = "elf")]
mod references;
#[cfg(feature = "elf")]
mod refusal;
#[cfg(feature = "elf")]
mod select;
#[cfg(feature = "elf")]
mod table;
#[cfg(feature = "elf")]
mod unwind;
#[cfg(feature = "elf")]
mod variable;

pub use pattern::{Pattern, PatternError};
#[cfg(feature = "elf")]
pub use {
    dwarf::{
        DebugInfo, Field, FrameBase, Inlined, Language, Location, Parameter, Piece, Signature, SourceFrame, Type,
        TypeId, Validity,
    },
    elf::{Error, Segment},
    module::Module,
    program::{Credentials, Program},
    references::Target,
    refusal::Refusal,
    select::{Entry, Function},
    unwind::{EntryKind, UnwindRegisters},
    variable::{Variable, VariableError},
};
