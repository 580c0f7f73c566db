//! The reasons for a missing measurement.

/// Why a call was counted but not measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Untimed {
    /// A signal handler made it while its thread was inside the recorder.
    Interrupted,
    /// There was no room to record it.
    OutOfMemory,
    /// A child that borrows its parent's memory made it.
    VforkChild,
    /// Its thread has forbidden itself the CPU's counter.
    NoClock,
    /// A span was open when its process ended.
    NeverEnded,
    /// Too many calls were open.
    TooDeep,
    /// Its function was already in the same chain of tail calls.
    TailCallLoop,
    /// The thread went to another stack, or left it unseen.
    StackSwitch,
    /// Its caller may look at its own return address.
    CallerWithoutUnwindInfo,
    /// No gate was left for its call site.
    OutOfGates,
    /// Its function must see its real return address.
    CountedOnly,
    /// The clock read less at its end than at its start.
    ClockWentBackwards,
    /// Its sampler read less at its end than at its start.
    SamplerWentBackwards,
    /// Its sampler failed.
    CallbackFailed,
    /// A frame began inside it and ended outside, or the other way round.
    CrossesFrame,
    /// No clock was read, on purpose.
    SamplingOnly,
    /// A span's end came without its beginning.
    NeverBegan,
    /// A span's end came a second time.
    EndedTwice,
    /// Two spans with one key were open at once.
    KeyReused,
    /// The table of open spans had no room.
    TooManyOpen,
    /// A span's key could not be read.
    NoKey,
    /// It was open when its process ended.
    ProcessEnded,
    /// The same, but it is reported as in flight rather than as untimed.
    InFlight,
}

impl Untimed {
    /// Every reason, in the order of its counter.
    pub const ALL: [Self; 23] = [
        Self::Interrupted,
        Self::OutOfMemory,
        Self::VforkChild,
        Self::NoClock,
        Self::NeverEnded,
        Self::TooDeep,
        Self::TailCallLoop,
        Self::StackSwitch,
        Self::CallerWithoutUnwindInfo,
        Self::OutOfGates,
        Self::CountedOnly,
        Self::ClockWentBackwards,
        Self::SamplerWentBackwards,
        Self::CallbackFailed,
        Self::CrossesFrame,
        Self::SamplingOnly,
        Self::NeverBegan,
        Self::EndedTwice,
        Self::KeyReused,
        Self::TooManyOpen,
        Self::NoKey,
        Self::ProcessEnded,
        Self::InFlight,
    ];
    /// How many of the first reasons can be counted without a block.
    pub const SHARED: usize = 5;
}
