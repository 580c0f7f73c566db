//! How a copy of the library hands its global frames to the agent, which may be of another release.
//!
//! Each copy has a [`Slot`] in a section of its own. The command line finds it there, checks its version, and has the
//! agent put its [`Host`] in it. Any change to the layout or the meaning of these types needs a new [`VERSION`].

use core::ffi::c_void;
use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use crate::clock::Ticks;
use crate::write::{FrameEnd, FrameText, Outcome, Polled};

/// The section that holds a module's slots.
pub const SECTION: &str = ".slowcall.host";
/// The first word of a slot.
pub const VERSION: u64 = 2;
/// The versions of the library that the agent can serve. Version 1 differs only in that its [`RawText`] ends before
/// `awaits`, which then stays as empty as the agent made it.
pub const SERVED_VERSIONS: [u64; 2] = [1, VERSION];

/// Where a copy of the library learns of the agent.
#[derive(Debug)]
#[repr(C)]
pub struct Slot {
    version: u64,
    host: AtomicPtr<Host>,
}

impl Slot {
    /// One with no host.
    pub const fn empty() -> Self {
        Self { version: VERSION, host: AtomicPtr::new(core::ptr::null_mut()) }
    }

    /// Fills it.
    pub fn announce(&self, host: &'static Host) {
        self.host.store(core::ptr::from_ref(host).cast_mut(), Ordering::Release);
    }

    /// The agent's functions, if it has announced itself.
    #[inline(always)]
    pub fn host(&self) -> Option<&'static Host> {
        // SAFETY: it is null or was a static reference, and the agent is never unloaded.
        unsafe { self.host.load(Ordering::Acquire).as_ref() }
    }
}

/// The agent's functions for frames.
#[derive(Debug)]
#[repr(C)]
pub struct Host {
    /// Opens a frame with these call flags, and gives a ticket, or zero. `known` is the agent's note of that name, and
    /// starts as zero.
    pub enter: unsafe extern "C" fn(name: *const u8, len: usize, known: &AtomicU64, flags: u32) -> u64,
    /// Closes it, on the same thread.
    pub leave: unsafe extern "C" fn(ticket: u64, ending: &Ending),
}

/// How a frame ends, in a form that both sides can read whatever compiled them.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Ending {
    /// One of [`kinds`].
    kind: u32,
    is_unwound: bool,
    /// Whether the times here are ticks of the CPU's counter, rather than nanoseconds.
    uses_counter: bool,
    /// How long ago the call began. The two clocks may count from different moments.
    age: Ticks,
    /// The time in its earlier polls, or for a backdated call in its children.
    busy: Ticks,
    /// How many earlier polls there were.
    polls: u64,
    /// Gives the text for a worst call.
    pub describer: Describer,
}

/// The numbers of [`FrameEnd`]'s variants.
mod kinds {
    pub const WHOLE: u32 = 0;
    pub const PAUSED: u32 = 1;
    pub const FINISHED: u32 = 2;
    pub const BACKDATED: u32 = 3;
    pub const PLACEHOLDER: u32 = 4;
    pub const UNTIMED: u32 = 5;
}

/// The present by one side's clock.
#[derive(Clone, Copy, Debug)]
pub struct ClockReading {
    /// What the clock says.
    pub now: Ticks,
    /// Whether it is the CPU's counter, rather than a clock that counts nanoseconds.
    pub uses_counter: bool,
}

impl Ending {
    /// An ending for the library to hand over.
    pub fn new(end: FrameEnd, outcome: Outcome, clock: ClockReading, describer: Describer) -> Self {
        let (kind, earlier) = match end {
            FrameEnd::Whole => (kinds::WHOLE, Polled::default()),
            FrameEnd::Paused => (kinds::PAUSED, Polled::default()),
            FrameEnd::Finished(earlier) => (kinds::FINISHED, earlier),
            FrameEnd::Backdated { started, children } => {
                (kinds::BACKDATED, Polled { started, busy: children, polls: 0 })
            }
            FrameEnd::Placeholder => (kinds::PLACEHOLDER, Polled::default()),
            FrameEnd::Untimed => (kinds::UNTIMED, Polled::default()),
        };
        Self {
            kind,
            is_unwound: outcome == Outcome::Unwound,
            uses_counter: clock.uses_counter,
            age: clock.now.saturating_sub(earlier.started),
            busy: earlier.busy,
            polls: earlier.polls,
            describer,
        }
    }

    /// The end by the agent's clock. If that has another unit, an end that brings times of its own goes untimed.
    pub fn end(&self, clock: ClockReading) -> FrameEnd {
        let has_same_unit = self.uses_counter == clock.uses_counter;
        let started = clock.now.saturating_sub(self.age);
        match self.kind {
            kinds::WHOLE => FrameEnd::Whole,
            kinds::PAUSED => FrameEnd::Paused,
            kinds::FINISHED if has_same_unit => {
                FrameEnd::Finished(Polled { started, busy: self.busy, polls: self.polls })
            }
            kinds::BACKDATED if has_same_unit => FrameEnd::Backdated { started, children: self.busy },
            kinds::PLACEHOLDER => FrameEnd::Placeholder,
            _ => FrameEnd::Untimed,
        }
    }

    /// Whether the frame was left in the ordinary way.
    pub fn outcome(&self) -> Outcome {
        if self.is_unwound { Outcome::Unwound } else { Outcome::Returned }
    }
}

/// The library's closure that describes a worst call.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Describer {
    /// Fills in `text`, whose bytes last until [`Host::leave`] returns.
    pub describe: unsafe extern "C" fn(context: *mut c_void, text: &mut RawText),
    /// What `describe` needs.
    pub context: *mut c_void,
}

/// A [`FrameText`] as addresses and lengths.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct RawText {
    description: [usize; 2],
    stack: [usize; 2],
    awaits: [usize; 2],
}

impl RawText {
    /// Points at `text`.
    pub fn new(text: FrameText) -> Self {
        fn parts<T>(items: &[T]) -> [usize; 2] {
            [items.as_ptr().expose_provenance(), items.len()]
        }
        Self { description: parts(text.description), stack: parts(text.stack), awaits: parts(text.awaits) }
    }

    /// The text that it points at.
    ///
    /// # Safety
    /// That text must last for `'t`.
    pub unsafe fn get<'t>(self) -> FrameText<'t> {
        unsafe fn slice<'t, T>([address, len]: [usize; 2]) -> &'t [T] {
            match len {
                0 => &[],
                // SAFETY: the caller's promise.
                _ => unsafe { core::slice::from_raw_parts(core::ptr::with_exposed_provenance(address), len) },
            }
        }
        // SAFETY: `new` took these from slices of the same types, which the caller says are still there.
        unsafe {
            FrameText { description: slice(self.description), stack: slice(self.stack), awaits: slice(self.awaits) }
        }
    }
}

#[cfg(test)]
mod tests {
    use core::mem::offset_of;

    use super::*;

    const LIBRARY: ClockReading = ClockReading { now: Ticks(100), uses_counter: false };
    const AGENT: ClockReading = ClockReading { now: Ticks(5100), uses_counter: false };

    fn handed_over(end: FrameEnd, agent: ClockReading) -> FrameEnd {
        extern "C" fn describe(_: *mut c_void, _: &mut RawText) {}
        let describer = Describer { describe, context: core::ptr::null_mut() };
        Ending::new(end, Outcome::Returned, LIBRARY, describer).end(agent)
    }

    fn finished(started: u64) -> FrameEnd {
        FrameEnd::Finished(Polled { started: Ticks(started), busy: Ticks(7), polls: 2 })
    }

    #[test]
    fn an_end_without_times_is_the_same_by_any_clock() {
        for end in [FrameEnd::Whole, FrameEnd::Paused, FrameEnd::Placeholder, FrameEnd::Untimed] {
            assert_eq!(handed_over(end, ClockReading { uses_counter: true, ..AGENT }), end);
        }
    }

    #[test]
    fn a_polled_call_keeps_its_age() {
        assert_eq!(handed_over(finished(40), AGENT), finished(5040));
    }

    #[test]
    fn a_backdated_call_keeps_its_age() {
        let backdated = |started| FrameEnd::Backdated { started: Ticks(started), children: Ticks(7) };
        assert_eq!(handed_over(backdated(40), AGENT), backdated(5040));
    }

    #[test]
    fn times_in_another_unit_are_not_used() {
        assert_eq!(handed_over(finished(40), ClockReading { uses_counter: true, ..AGENT }), FrameEnd::Untimed);
    }

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn an_ending_has_the_layout_of_its_version() {
        let offsets = [
            offset_of!(Ending, is_unwound),
            offset_of!(Ending, uses_counter),
            offset_of!(Ending, age),
            offset_of!(Ending, busy),
            offset_of!(Ending, polls),
            offset_of!(Ending, describer.describe),
            offset_of!(Ending, describer.context),
        ];
        assert_eq!((VERSION, offsets), (2, [4, 5, 8, 16, 24, 32, 40]));
    }

    #[test]
    fn a_text_begins_as_in_the_first_version() {
        let offsets = [offset_of!(RawText, description), offset_of!(RawText, stack), offset_of!(RawText, awaits)];
        assert_eq!(offsets, [0, 2, 4].map(|words| words * size_of::<usize>()));
    }
}
