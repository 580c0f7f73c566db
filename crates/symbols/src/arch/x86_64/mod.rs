//! x86-64, under the System V ABI.

pub(crate) mod branches;
pub(crate) mod code;
pub(crate) mod frame_size;
pub(crate) mod stack;
pub(crate) mod way_out;

/// How messages name the CPU.
pub(crate) const NAME: &str = "x86-64";
/// The `e_machine` of its ELF files.
pub(crate) const MACHINE: object::elf::Machine = object::elf::EM_X86_64;
/// The path of the dynamic loader, which the ABI fixes.
pub(crate) const SYSTEM_LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
pub(crate) const PAGE_SIZE: u64 = 4096;
