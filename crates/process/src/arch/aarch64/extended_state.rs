//! A thread's floating-point and vector registers.

use crate::arch::Thread;

const NT_PRFPREG: usize = 2;
const NT_ARM_SVE: usize = 0x405;
/// The 32 NEON registers, and then the status and control registers.
const NEON_LEN: usize = 528;
const CONTROLS_AT: usize = 512;
/// The magic number and the size with which a signal's frame starts its record of those.
pub(super) const VECTORS_HEAD: u64 = 0x4650_8001 | (NEON_LEN as u64) << 32;

/// They are as ptrace gives them.
#[derive(Clone, Debug)]
pub struct ExtendedState {
    neon: [u8; NEON_LEN],
    /// All of them in one, where the CPU has SVE.
    scalable: Option<Vec<u8>>,
}

impl ExtendedState {
    /// More bytes than they take in a signal frame, which with the context fill whole pages.
    pub const ROOM: usize = (32 << 10) - super::signal_frame::CONTEXT_ROOM;

    /// `None` if there are more than can be saved.
    pub fn read<T: Thread>(thread: &T) -> Result<Option<Self>, T::Error> {
        const LONGEST_SCALABLE: usize = 16 << 10;
        let mut neon = [0; NEON_LEN];
        thread.register_set(NT_PRFPREG, &mut neon)?;
        let mut scalable = vec![0; LONGEST_SCALABLE];
        if thread.register_set(NT_ARM_SVE, &mut scalable).is_err() {
            return Ok(Some(Self { neon, scalable: None }));
        }
        // The header has the size in use. The length that ptrace gives is that of the longest vectors there could be.
        let size = scalable.first_chunk().copied().map_or(0, u32::from_ne_bytes);
        let len = (size as usize).next_multiple_of(16);
        scalable.truncate(len);
        Ok((len < LONGEST_SCALABLE).then_some(Self { neon, scalable: Some(scalable) }))
    }

    pub fn write<T: Thread>(&self, thread: &T) -> Result<(), T::Error> {
        match &self.scalable {
            Some(scalable) => thread.set_register_set(NT_ARM_SVE, scalable),
            None => thread.set_register_set(NT_PRFPREG, &self.neon),
        }
    }

    /// Protection keys are left as they are.
    pub fn with_all_keys(&self) -> Option<Self> {
        None
    }

    /// As a signal frame has them, for a thread whose tracer has died. It then loses what SVE has beyond NEON.
    pub fn in_frame(&self) -> Vec<u64> {
        let words: Vec<u64> = self.neon.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let (vectors, controls) = words.split_at(CONTROLS_AT / 8);
        [&[VECTORS_HEAD, controls[0]], vectors, &[0, 0]].concat()
    }
}
