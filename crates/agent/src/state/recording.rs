//! The recordings that this process writes to, and the recording slots that they run in.
//!
//! A thread can be stopped in the middle of a write for any length of time. So a closed recording keeps its addresses,
//! backed by private zeros, until every thread that used it has let go.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use slowcall_intercept::gates;
use slowcall_intercept::sys::{self, Descriptor, Mapping};
use slowcall_protocol::{OpenFailure, RECORDING_SLOTS, recording_options};
use slowcall_record::{Half, Recorder, Region, System, Usage, Word, Writer};

use super::listener_stacks::LISTENER_STACKS;
use super::recipes::RecipeTable;
use crate::arch::vectors;
use crate::os::awaited;
use crate::os::clock::{monotonic, resources, system_clock, timeval_nanoseconds};
use crate::os::process::{self, ControlLock};

const PLACES: usize = 256;
/// The recording slot that listeners get unless it is taken. Slot zero has the fast path, which is of no use to them.
pub const USUAL_LISTENERS_SLOT: usize = 1;

pub struct Recording {
    pub recorder: Recorder<'static>,
    pub recipes: RecipeTable,
    /// Tells it from the other recordings that this process and its ancestors have had.
    pub number: u32,
    /// Its callbacks have been withdrawn.
    pub is_muted: AtomicBool,
    /// How many calls have been explored.
    pub explored: AtomicU32,
    options: u64,
    /// The listeners have none of their own. Their recorder is the first pool of their stacks.
    memory: Option<Mapping>,
}

struct Place {
    users: AtomicU32,
    is_filled: AtomicBool,
    /// Written only while no recording slot points here and there are no users.
    recording: UnsafeCell<MaybeUninit<Recording>>,
}

// SAFETY: see `recording`.
unsafe impl Sync for Place {}

static TABLE: [Place; PLACES] = [const {
    Place {
        users: AtomicU32::new(0),
        is_filled: AtomicBool::new(false),
        recording: UnsafeCell::new(MaybeUninit::uninit()),
    }
}; PLACES];
static OPEN: [AtomicPtr<Place>; RECORDING_SLOTS] = [const { AtomicPtr::new(ptr::null_mut()) }; RECORDING_SLOTS];

static OPENED: AtomicU32 = AtomicU32::new(0);
/// The library sets its probes once, and counts on them from then on.
pub static HAS_HAD_LIBRARY: AtomicBool = AtomicBool::new(false);
static SUPERVISED_SLOT: AtomicUsize = AtomicUsize::new(RECORDING_SLOTS);

/// The recording slot of the supervisor's recording, or [`RECORDING_SLOTS`].
#[inline(always)]
pub fn supervised_slot() -> usize {
    SUPERVISED_SLOT.load(Acquire)
}

/// Keeps a recording's memory mapped.
pub struct RecordingHandle(&'static Place);

impl RecordingHandle {
    /// The recording that runs in `recording_slot`.
    pub fn of(recording_slot: usize) -> Option<Self> {
        // SAFETY: a recording slot points into the table, or is null.
        let place = unsafe { OPEN.get(recording_slot)?.load(SeqCst).as_ref() }?;
        place.users.fetch_add(1, SeqCst);
        Some(Self(place)).filter(|handle| handle.runs_in(recording_slot))
    }

    /// The supervisor's recording, and its recording slot.
    pub fn supervised() -> Option<(usize, Self)> {
        let recording_slot = supervised_slot();
        Some((recording_slot, Self::of(recording_slot).filter(|handle| handle.has(recording_options::SUPERVISED))?))
    }

    pub fn runs_in(&self, recording_slot: usize) -> bool {
        OPEN.get(recording_slot).is_some_and(|open| ptr::eq(open.load(SeqCst), self.0))
    }
}

impl core::ops::Deref for RecordingHandle {
    type Target = Recording;

    #[inline(always)]
    fn deref(&self) -> &Recording {
        // SAFETY: a recording slot pointed at the place after this handle was counted, so it is filled and stays so.
        unsafe { (*self.0.recording.get()).assume_init_ref() }
    }
}

impl Drop for RecordingHandle {
    fn drop(&mut self) {
        self.0.users.fetch_sub(1, SeqCst);
    }
}

impl Recording {
    /// `memory` must be writable, and its first `size` bytes a recorder's.
    pub(super) fn new(memory: Mapping, size: usize, options: u64) -> Result<Self, OpenFailure> {
        let len = size.min(memory.size()) / size_of::<Word>();
        // SAFETY: the pages are mapped for as long as the recording exists, and are reached through atomics alone.
        let words = unsafe { core::slice::from_raw_parts(memory.address() as *const Word, len) };
        let recorder = Region::new(words).and_then(Recorder::open).ok_or(OpenFailure::OtherLayout)?;
        Self::with_recorder(recorder, Some(memory), options)
    }

    fn with_recorder(recorder: Recorder<'static>, memory: Option<Mapping>, options: u64) -> Result<Self, OpenFailure> {
        Ok(Self {
            recorder,
            recipes: RecipeTable::new().ok_or(OpenFailure::OutOfMemory)?,
            number: OPENED.fetch_add(1, SeqCst) + 1,
            explored: AtomicU32::new(0),
            is_muted: AtomicBool::new(false),
            options,
            memory,
        })
    }

    /// The writer of each thread that has a thread slot.
    pub fn writers(&self) -> impl Iterator<Item = Writer<'static>> {
        let is_listeners = self.has(recording_options::LISTENERS);
        let own = (!is_listeners).then_some(self.recorder);
        LISTENER_STACKS.mapped().filter(move |_| is_listeners).chain(own).flat_map(|recorder| {
            (0..recorder.thread_slots().len()).filter_map(move |thread_slot| recorder.writer_at(thread_slot))
        })
    }

    /// Whether it has any of these [`recording_options`].
    #[inline(always)]
    pub fn has(&self, options: u64) -> bool {
        self.options & options != 0
    }

    /// The time, in its own ticks.
    #[inline(always)]
    pub fn now(&self) -> u64 {
        if self.has(recording_options::COUNTER) { slowcall_record::clock::counter() } else { monotonic() }
    }
}

impl System for Recording {
    #[inline(always)]
    fn now(&self) -> u64 {
        Self::now(self)
    }

    fn usage(&self) -> Option<Usage> {
        if self.has(recording_options::NO_SYSCALLS) {
            return None;
        }
        let used = resources()?;
        Some(Usage {
            cpu: timeval_nanoseconds(used.ru_utime) + timeval_nanoseconds(used.ru_stime),
            waits: used.ru_nvcsw as u64,
            preemptions: used.ru_nivcsw as u64,
            minor_faults: used.ru_minflt as u64,
            major_faults: used.ru_majflt as u64,
        })
    }

    fn cpu_time(&self) -> Option<u64> {
        system_clock(libc::CLOCK_THREAD_CPUTIME_ID)
    }

    fn cpu_time_of(&self, tid: u32) -> Option<u64> {
        let is_forbidden =
            self.has(recording_options::NO_SYSCALLS) || self.recorder.header().other_clocks_forbidden.get() != 0;
        if is_forbidden { None } else { system_clock(slowcall_protocol::syscalls::cpu_clock_of(tid)) }
    }

    fn wake(&self, futex: &Half) -> bool {
        let arguments = [ptr::from_ref(futex).addr(), libc::FUTEX_WAKE as usize, 1];
        // SAFETY: a wake-up touches no memory.
        !self.has(recording_options::NO_SYSCALLS) && unsafe { sys::call(libc::SYS_futex, arguments) }.is_ok()
    }
}

/// Starts a recording in the first free recording slot.
pub fn open(control: &ControlLock, file: &Descriptor, size: usize, options: u64) -> Result<usize, OpenFailure> {
    if options & recording_options::SUPERVISED != 0 && supervised_slot() != RECORDING_SLOTS {
        return Err(OpenFailure::AlreadySupervised);
    }
    let memory = Mapping::of_file(file, size).or(Err(OpenFailure::OutOfMemory))?;
    // SAFETY: it only keeps the pages out of the program's core dumps.
    let _ = unsafe { memory.advise(libc::MADV_DONTDUMP) };
    let recording_slot = start(control, Recording::new(memory, size, options)?, 0)?;
    if let Some(recording) = RecordingHandle::of(recording_slot)
        && let Some(watch) = recording.recorder.watch()
    {
        watch.module_changes.add_shared(1);
        awaited::follow(control, Some(file));
    }
    Ok(recording_slot)
}

/// Gives listeners a recording slot, unless they have one. They keep it for good.
pub fn open_for_listeners(control: &ControlLock) -> Result<usize, OpenFailure> {
    if let Some(recording_slot) = listeners_slot() {
        return Ok(recording_slot);
    }
    let recorder = LISTENER_STACKS.start().ok_or(OpenFailure::OutOfMemory)?;
    let options = recording_options::LISTENERS | recording_options::CALLBACKS;
    start(control, Recording::with_recorder(recorder, None, options)?, USUAL_LISTENERS_SLOT)
}

/// Puts a recording in the first free recording slot from `lowest_slot` on.
fn start(control: &ControlLock, recording: Recording, lowest_slot: usize) -> Result<usize, OpenFailure> {
    sweep(control);
    let options = recording.options;
    let mut candidates = OPEN.iter().enumerate().skip(lowest_slot);
    let (recording_slot, open) =
        candidates.find(|(_, open)| open.load(SeqCst).is_null()).ok_or(OpenFailure::NoFreeSlot)?;
    if options & recording_options::CALLBACKS != 0 {
        vectors::prepare();
    }
    let place = TABLE.iter().find(|place| !place.is_filled.load(Acquire)).ok_or(OpenFailure::TooManyClosed)?;
    if recording.has(recording_options::NO_SYSCALLS) {
        process::set_avoids_syscalls(true);
    }
    // SAFETY: no recording slot points at an empty place, and the lock keeps other writers out.
    unsafe { (*place.recording.get()).write(recording) };
    place.is_filled.store(true, Release);
    gates::forget_orphans();
    open.store(ptr::from_ref(place).cast_mut(), SeqCst);
    if options & recording_options::SUPERVISED != 0 {
        SUPERVISED_SLOT.store(recording_slot, Release);
    } else {
        HAS_HAD_LIBRARY.store(true, Release);
    }
    process::advance_epoch();
    Ok(recording_slot)
}

fn listeners_slot() -> Option<usize> {
    let is_listeners = |handle: RecordingHandle| handle.has(recording_options::LISTENERS);
    (0..RECORDING_SLOTS).find(|&recording_slot| RecordingHandle::of(recording_slot).is_some_and(is_listeners))
}

/// Ends the recording in `recording_slot`, which no site may time any longer.
pub fn close(control: &ControlLock, recording_slot: usize) {
    let (Some(handle), Some(open)) = (RecordingHandle::of(recording_slot), OPEN.get(recording_slot)) else { return };
    open.store(ptr::null_mut(), SeqCst);
    if supervised_slot() == recording_slot {
        SUPERVISED_SLOT.store(RECORDING_SLOTS, Release);
        process::set_avoids_syscalls(false);
        awaited::follow(control, None);
    }
    process::advance_epoch();
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let flags = (libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE) as usize;
    if let Some(memory) = &handle.memory {
        // SAFETY: the pages are the recording's own, and any bytes are valid there.
        let _ =
            unsafe { sys::call(libc::SYS_mmap, [memory.address(), memory.size(), protection, flags, usize::MAX, 0]) };
    }
    drop(handle);
    sweep(control);
}

fn sweep(_: &ControlLock) {
    let is_open = |place: &Place| OPEN.iter().any(|open| ptr::eq(open.load(SeqCst), place));
    for place in TABLE.iter().filter(|place| place.is_filled.load(Acquire)) {
        if !is_open(place) && place.users.load(SeqCst) == 0 {
            place.is_filled.store(false, Release);
            // SAFETY: it is filled, has no handle, and can get none while no recording slot points at it.
            unsafe { (*place.recording.get()).assume_init_drop() };
        }
    }
}
