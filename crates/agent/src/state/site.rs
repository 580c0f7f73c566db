//! A patched address and its roles. It is patched once, and each role changes atomically.

use core::mem::offset_of;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};

use slowcall_intercept::placement::Placement;
use slowcall_protocol::{Attachment, Hook, Probe, RECORDING_SLOTS, Timed, WaitCall};
use slowcall_record::layout::call_flags::{BARE, COUNTED_ONLY, NOTED, PART, SAMPLED};

use super::recording::{RecordingHandle, USUAL_LISTENERS_SLOT, supervised_slot};
use crate::arch::{self, SiteOffsets, fast_notes};
use crate::os::process::ControlLock;

/// A [`Site::fast`] whose function is in no call tree, so that the fast path's lookup fails.
const NOT_FAST: u64 = u32::MAX as u64;

#[repr(C, align(64))]
pub struct Site {
    /// This site's address, which the thunk pushes.
    own_address: usize,
    /// Where the thunk jumps then.
    stub: AtomicUsize,
    /// Recording slot zero's [`Timed`], if that is all there is to do at entry.
    fast: AtomicU64,
    /// The [`fast_notes`] of that recording's recipe, or zero.
    notes: AtomicU64,
    /// The code that behaves as the unhooked function.
    pub body: usize,
    /// A mask of the recording slots that time it.
    recording_slots: AtomicU8,
    probe: AtomicU8,
    /// The number of its marks in the supervisor's recording, or zero.
    marks: AtomicU16,
    /// A mask of the thread's counters that a call adds one to.
    counters: AtomicU32,
    timed: [AtomicU64; RECORDING_SLOTS],
    probe_argument: AtomicU64,
    first_attachment: AtomicPtr<Attachment>,
    /// What runs instead of the function, or zero.
    pub replacement: AtomicUsize,
    /// The function's address.
    pub entry: u64,
    pub placement: Placement,
    pub plan: &'static [u8],
}

impl Site {
    pub const OFFSETS: SiteOffsets =
        SiteOffsets { fast: offset_of!(Self, fast), notes: offset_of!(Self, notes), body: offset_of!(Self, body) };

    /// A site with no role, to be stored at `placement.data`.
    pub fn new(entry: u64, placement: Placement, plan: &'static [u8]) -> Self {
        Self {
            own_address: placement.data as usize,
            stub: AtomicUsize::new(arch::entry_stub()),
            fast: AtomicU64::new(NOT_FAST),
            notes: AtomicU64::new(0),
            body: placement.start() as usize,
            recording_slots: AtomicU8::new(0),
            probe: AtomicU8::new(Probe::None as u8),
            marks: AtomicU16::new(0),
            counters: AtomicU32::new(0),
            timed: [const { AtomicU64::new(0) }; RECORDING_SLOTS],
            probe_argument: AtomicU64::new(0),
            first_attachment: AtomicPtr::default(),
            replacement: AtomicUsize::new(0),
            entry,
            placement,
            plan,
        }
    }

    /// The recording slots that time it, and how.
    #[inline(always)]
    pub fn timings(&self) -> impl Iterator<Item = (usize, Timed)> {
        let mut recording_slots = self.recording_slots.load(Acquire);
        let next = move || {
            let recording_slot = core::num::NonZero::new(recording_slots)?.trailing_zeros() as usize;
            recording_slots &= recording_slots - 1;
            Some((recording_slot, Timed(self.timed[recording_slot % RECORDING_SLOTS].load(Acquire))))
        };
        core::iter::from_fn(next).filter(|(_, timed)| timed.0 != 0)
    }

    /// How recording slot zero times it, or zero.
    #[inline(always)]
    pub fn first_timing(&self) -> Timed {
        Timed(self.timed[0].load(Acquire))
    }

    #[inline(always)]
    pub fn probe(&self) -> Option<(Probe, u64)> {
        let probe = self.probe.load(Acquire);
        (probe != Probe::None as u8)
            .then(|| Some((Probe::from_word(probe.into())?, self.probe_argument.load(Acquire))))?
    }

    #[inline(always)]
    pub fn counters(&self) -> u32 {
        self.counters.load(Acquire)
    }

    #[inline(always)]
    pub fn marks(&self) -> u16 {
        self.marks.load(Acquire)
    }

    #[inline(always)]
    pub fn is_timed_or_counted(&self) -> bool {
        self.recording_slots.load(Acquire) != 0 || self.counters() != 0
    }

    /// Its listeners, in the order in which they were attached. Use them only inside `callbacks::guarded`.
    #[inline(always)]
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        // SAFETY: the library frees an attachment only after removing it and seeing every thread leave its callbacks.
        let follow = |link: &AtomicPtr<Attachment>| unsafe { link.load(Acquire).as_ref() };
        core::iter::successors(follow(&self.first_attachment), move |attachment| follow(&attachment.next))
    }

    /// Adds a listener at the end, or takes it out. A thread that is at it can still go on to the next.
    pub fn listen(&self, _: &ControlLock, attachment: &Attachment, is_added: bool) {
        let address = core::ptr::from_ref(attachment).cast_mut();
        let (old, new) =
            if is_added { (core::ptr::null_mut(), address) } else { (address, attachment.next.load(Acquire)) };
        let mut links =
            core::iter::once(&self.first_attachment).chain(self.attachments().map(|attachment| &attachment.next));
        if let Some(link) = links.find(|link| link.load(Acquire) == old) {
            link.store(new, Release);
        }
    }

    /// Whether the listeners' recording has anything to do here.
    #[inline(always)]
    pub fn is_listened_to(&self) -> bool {
        !self.first_attachment.load(Acquire).is_null() || self.replacement.load(Acquire) != 0
    }

    pub fn has_role(&self) -> bool {
        self.is_timed_or_counted() || self.probe().is_some() || self.marks() != 0
    }

    pub fn add_roles(&self, control: &ControlLock, recording_slot: usize, hook: &Hook) {
        if hook.probe != Probe::None {
            self.probe_argument.store(hook.probe_argument, Release);
            self.probe.store(hook.probe as u8, Release);
        }
        self.counters.fetch_or(hook.counters as u32, Release);
        if hook.marks != 0 {
            self.marks.store(hook.marks as u16, Release);
        }
        if hook.timed.0 != 0 {
            self.set_timed(control, recording_slot, hook.timed);
        }
        self.choose_path();
    }

    /// Stops a recording's timing of it, and with `is_last` its probe and its counting too.
    pub fn withdraw(&self, control: &ControlLock, recording_slot: usize, is_last: bool) {
        if is_last {
            self.probe.store(Probe::None as u8, Release);
            self.counters.store(0, Release);
        }
        if recording_slot == supervised_slot() {
            self.marks.store(0, Release);
        }
        self.set_timed(control, recording_slot, Timed(0));
    }

    fn set_timed(&self, _: &ControlLock, recording_slot: usize, timed: Timed) {
        let Some(place) = self.timed.get(recording_slot) else { return };
        place.store(timed.0, Release);
        let others = self.recording_slots.load(Acquire) & !(1 << recording_slot);
        self.recording_slots.store(others | u8::from(timed.0 != 0) << recording_slot, Release);
        self.choose_path();
    }

    fn choose_path(&self) {
        let first = self.first_timing();
        let notes = (first.flags() & NOTED != 0).then(|| packed_notes(first));
        self.notes.store(notes.flatten().unwrap_or(0), Release);
        let has_no_event = matches!(self.probe(), None | Some((Probe::NoteCaller, _)));
        let is_only_timed = self.marks() == 0 && has_no_event && self.counters() == 0;
        let is_for_first_slot = is_only_timed && self.recording_slots.load(Acquire) == 1;
        let is_for_listeners = is_only_timed
            && self.recording_slots.load(Acquire) == 1 << USUAL_LISTENERS_SLOT
            && Timed(self.timed[USUAL_LISTENERS_SLOT].load(Acquire)).flags() & BARE != 0;
        let is_plain = is_for_first_slot && first.flags() & (COUNTED_ONLY | PART | SAMPLED) == 0 && notes != Some(None);
        self.fast.store(if is_plain { first.0 } else { NOT_FAST }, Release);
        let only_notes_wakes = self.probe().is_some_and(|(probe, _)| probe.is_wake())
            && self.marks() == 0
            && self.recording_slots.load(Acquire) == 0
            && self.counters() == 0;
        let only_has_marks = self.marks() != 0 && !self.is_timed_or_counted() && self.probe().is_none();
        let stub = if only_notes_wakes {
            arch::wake_stub()
        } else if let Some((Probe::Wait, argument)) = self.probe()
            && let Some(call) =
                WaitCall::from_word(argument).filter(|_| self.marks() == 0 && !self.is_timed_or_counted())
        {
            arch::wait_stub(call)
        } else if is_only_timed && self.probe().is_some() && !self.is_timed_or_counted() {
            arch::body_stub()
        } else if only_has_marks {
            arch::mark_stub()
        } else if is_for_first_slot && first.flags() & SAMPLED != 0 {
            arch::sampled_stub()
        } else if is_for_listeners {
            arch::listener_stub()
        } else {
            arch::entry_stub()
        };
        self.stub.store(stub, Release);
    }
}

/// The value for [`Site::notes`], if recording slot zero's recipe is that simple.
fn packed_notes(timed: Timed) -> Option<u64> {
    fast_notes::pack(&RecordingHandle::of(0)?.recipes.recipe(timed.flags())?)
}
