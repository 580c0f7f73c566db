//! 64-bit Arm, under AAPCS64.

pub(crate) mod branches;
pub(crate) mod code;
pub(crate) mod stack;
pub(crate) mod way_out;

/// How messages name the CPU.
pub(crate) const NAME: &str = "aarch64";
/// The `e_machine` of its ELF files.
pub(crate) const MACHINE: object::elf::Machine = object::elf::EM_AARCH64;
/// The path of the dynamic loader, which the ABI fixes.
pub(crate) const SYSTEM_LOADER: &str = "/lib/ld-linux-aarch64.so.1";
/// The largest that a kernel can have.
pub(crate) const PAGE_SIZE: u64 = 64 << 10;

pub(crate) mod frame_size {
    use crate::arch::findings::FrameSize;

    /// A frame's size is never sought. Every function that calls has saved its caller's frame pointer, or left it alone.
    pub(crate) fn at(_start: u64, _code: &[u8], _address: u64) -> FrameSize {
        FrameSize { least: 1, most: Some(0) }
    }
}
