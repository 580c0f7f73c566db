//! What decoding a function reveals, in terms that hold for every CPU.

/// A call, or a jump that may leave its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Branch {
    pub address: u64,
    /// The address after it, to which a call returns.
    pub end: u64,
    pub is_call: bool,
    pub destination: Destination,
}

/// Where a branch leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Direct(u64),
    /// Where the pointer at this address points.
    Slot(u64),
    Computed,
}

/// How many bytes the stack pointer can be below the frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameSize {
    pub least: u64,
    /// There is no bound after `alloca`.
    pub most: Option<u64>,
}

#[allow(dead_code, reason = "not every CPU's frames are measured")]
impl FrameSize {
    pub const UNKNOWN: Self = Self { least: 0, most: None };

    pub fn exactly(bytes: u64) -> Self {
        Self { least: bytes, most: Some(bytes) }
    }

    pub fn exact(self) -> Option<u64> {
        self.most.filter(|&most| most == self.least)
    }
}

/// Where the return address of a frame without unwind rules is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "not every CPU's code is read far enough for each")]
pub(crate) enum WayOut {
    /// Above the caller's frame pointer, which the frame pointer points at.
    FramePointer,
    /// Above the caller's frame pointer, which is so far above the stack pointer.
    Saved { depth: u64 },
    /// So far above the stack pointer. The frame pointer is the caller's.
    Bare { depth: u64 },
}
