//! The ways in which a file can fail to be a module.

use std::io;

use crate::arch;

/// Why a file cannot be read as a module. The message is a predicate, to follow the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file cannot be opened or mapped.
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    /// It does not start with the ELF magic number.
    #[error("is not an ELF file")]
    NotElf,
    /// It is a 32-bit ELF file.
    #[error("is a 32-bit file, and only {cpu} is supported", cpu = arch::NAME)]
    Bits32,
    /// It is for the CPU with this `e_machine`.
    #[error("is built for another CPU, {other}, and this slowcall is for {cpu}", other = arch::name_of(*.0), cpu = arch::NAME)]
    OtherCpu(u16),
    /// The named part is cut off or makes no sense.
    #[error("is truncated or corrupt (in its {0}); rebuild or reinstall it")]
    Corrupt(&'static str),
}
