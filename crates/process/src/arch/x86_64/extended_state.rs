//! A thread's floating-point, vector and other registers, in the format of `xsave`.

use core::arch::x86_64::__cpuid_count;
use std::sync::LazyLock;

use crate::arch::Thread;

const NT_X86_XSTATE: usize = 0x202;
/// Where ptrace puts the mask of the components that the kernel has enabled, and a frame has its description.
const DESCRIPTION_AT: usize = 464;
const IN_USE_AT: usize = 512;
const HEADER_END: usize = 576;
const PROTECTION_KEYS: usize = 9;
/// AMX's tiles. The kernel takes them only in the frame of a thread that has used them.
const TILE_DATA: usize = 18;

/// The offset and size of each component in the standard layout of `xsave`. `cpuid` is slow in a virtual machine.
static COMPONENTS: LazyLock<[(usize, usize); 32]> = LazyLock::new(|| {
    core::array::from_fn(|index| {
        #[allow(unused_unsafe, reason = "it is safe in later releases of Rust")]
        // SAFETY: every x86-64 CPU has the instruction.
        let found = unsafe { __cpuid_count(0xd, index as u32) };
        if index < 2 { (0, HEADER_END) } else { (found.ebx as usize, found.eax as usize) }
    })
});

/// A thread's `xsave` area, as ptrace gives it.
#[derive(Clone, Debug)]
pub struct ExtendedState(Vec<u8>);

impl ExtendedState {
    /// More bytes than any CPU needs for it in a signal frame.
    pub const ROOM: usize = 31 << 10;

    /// `None` if there is more than can be saved.
    pub fn read<T: Thread>(thread: &T) -> Result<Option<Self>, T::Error> {
        // In a signal frame, a word follows it.
        let mut bytes = vec![0; Self::ROOM - size_of::<u64>()];
        let len = thread.register_set(NT_X86_XSTATE, &mut bytes)?;
        let fits = len < bytes.len();
        bytes.truncate(len);
        Ok(fits.then_some(Self(bytes)))
    }

    pub fn write<T: Thread>(&self, thread: &T) -> Result<(), T::Error> {
        thread.set_register_set(NT_X86_XSTATE, &self.0)
    }

    fn word(&self, at: usize) -> u64 {
        self.0.get(at..).and_then(|rest| rest.first_chunk()).map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    /// The same with every protection key allowed, or `None` if that is so already.
    pub fn with_all_keys(&self) -> Option<Self> {
        let (offset, size) = COMPONENTS[PROTECTION_KEYS];
        if self.word(IN_USE_AT) & 1 << PROTECTION_KEYS == 0 {
            return None;
        }
        let mut state = self.clone();
        state.0.get_mut(offset..offset + size)?.fill(0);
        Some(state)
    }

    /// As a signal frame has it.
    pub fn in_frame(&self) -> Vec<u64> {
        self.in_frame_with(&*COMPONENTS)
    }

    fn in_frame_with(&self, layout: &[(usize, usize)]) -> Vec<u64> {
        const MAGIC: [u32; 2] = [0x4650_5853, 0x4650_5845];
        let components = self.word(DESCRIPTION_AT) & !(1 << TILE_DATA) | self.word(IN_USE_AT);
        let mut size = HEADER_END;
        for (index, (offset, len)) in layout.iter().enumerate() {
            if components & 1 << index != 0 {
                size = size.max(offset + len);
            }
        }
        // The kernel's `struct _fpx_sw_bytes`.
        let description = [u64::from(MAGIC[0]) | (size as u64 + 4) << 32, components, size as u64, 0, 0, 0];
        let mut words: Vec<u64> = (0..size).step_by(8).map(|at| self.word(at)).collect();
        words[DESCRIPTION_AT / 8..IN_USE_AT / 8].copy_from_slice(&description);
        words.push(MAGIC[1].into());
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TILE_CONFIGURATION: usize = 17;
    const APX: usize = 19;
    const ENABLED: u64 = 0b111 | 1 << PROTECTION_KEYS | 1 << TILE_CONFIGURATION | 1 << TILE_DATA | 1 << APX;

    /// The components and the size that a frame declares, on a CPU with AMX and APX.
    fn declared(in_use: u64) -> (u64, u64) {
        let mut layout = [(0, 0); 32];
        layout[2] = (576, 256);
        layout[PROTECTION_KEYS] = (2688, 8);
        layout[TILE_CONFIGURATION] = (2752, 64);
        layout[TILE_DATA] = (2816, 8192);
        layout[APX] = (960, 128);
        let mut bytes = vec![0; 11008];
        bytes[DESCRIPTION_AT..][..8].copy_from_slice(&ENABLED.to_le_bytes());
        bytes[IN_USE_AT..][..8].copy_from_slice(&in_use.to_le_bytes());
        let words = ExtendedState(bytes).in_frame_with(&layout);
        (words[DESCRIPTION_AT / 8 + 1], words[DESCRIPTION_AT / 8 + 2])
    }

    #[test]
    fn a_frame_has_all_but_the_tiles_of_a_thread_that_uses_none() {
        assert_eq!(declared(0b11 | 1 << APX), (ENABLED & !(1 << TILE_DATA), 2816));
    }

    #[test]
    fn a_frame_has_the_tiles_that_are_in_use() {
        assert_eq!(declared(0b11 | 1 << TILE_DATA), (ENABLED, 11008));
    }
}
