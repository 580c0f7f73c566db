//! The ways in which frames can be misused. Each is counted, and none closes a frame early.

/// A misuse of frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misuse {
    /// No frame was open.
    LeaveWithoutEnter,
    /// The innermost frame was not one that `enter` opened.
    LeaveOfGuardedFrame,
    /// A frame was left while one inside it was open.
    OutOfOrder,
    /// As many frames were open as may be.
    TooDeep,
    /// A name had no bytes.
    EmptyName,
    /// A name had too many.
    LongName,
    /// A sampler was to run at no interval.
    ZeroInterval,
    /// A description failed.
    DescriptionFailed,
    /// A pointer was null, or a handle was not that of a live profiler.
    BadHandle,
}

impl Misuse {
    /// Every kind, in the order of its counter.
    pub const ALL: [Self; 9] = [
        Self::LeaveWithoutEnter,
        Self::LeaveOfGuardedFrame,
        Self::OutOfOrder,
        Self::TooDeep,
        Self::EmptyName,
        Self::LongName,
        Self::ZeroInterval,
        Self::DescriptionFailed,
        Self::BadHandle,
    ];

    /// Its key in a saved profile.
    pub fn key(self) -> &'static str {
        match self {
            Self::LeaveWithoutEnter => "leave without an enter",
            Self::LeaveOfGuardedFrame => "leave of a frame that a guard or block closes",
            Self::OutOfOrder => "frame left out of order",
            Self::TooDeep => "enter past the depth cap",
            Self::EmptyName => "empty name",
            Self::LongName => "name cut at 1,024 bytes",
            Self::ZeroInterval => "sampling interval of zero",
            Self::DescriptionFailed => "description that panicked or raised",
            Self::BadHandle => "null pointer or stale handle",
        }
    }
}
