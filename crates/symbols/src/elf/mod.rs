//! One ELF file: its headers, and the tables that it holds.

mod debug_sections;
mod eh_frame;
mod error;
mod file;
#[cfg(test)]
pub(crate) mod fixture;
mod relocations;
mod table;

pub(crate) use eh_frame::{Fde, FdeIndex};
pub use error::Error;
pub use file::Segment;
pub(crate) use file::{Elf, LE, c_string, open, require_regular};
pub(crate) use relocations::{Relocations, SlotContent};
pub(crate) use table::{Kind, Symbol, Table};

/// How gimli is given a section's bytes.
pub(crate) type Reader<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
