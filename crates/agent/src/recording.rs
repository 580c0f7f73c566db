//! The recordings that this process writes to, and the lanes that they run in.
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
use slowcall_protocol::{LANES, lane_options};
use slowcall_record::{Recorder, Region, Word};

use crate::book::Book;
use crate::process::{self, Control};

const PLACES: usize = 256;

pub struct Recording {
    pub recorder: Recorder<'static>,
    pub book: Book,
    /// Tells it from the other recordings that this process and its ancestors have had.
    pub number: u32,
    /// Its callbacks have been withdrawn.
    pub is_muted: AtomicBool,
    /// How many calls have been explored.
    pub explored: AtomicU32,
    options: u64,
    memory: Mapping,
}

struct Place {
    users: AtomicU32,
    is_filled: AtomicBool,
    /// Written only while no lane points here and there are no users.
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
static OPEN: [AtomicPtr<Place>; LANES] = [const { AtomicPtr::new(ptr::null_mut()) }; LANES];

static OPENED: AtomicU32 = AtomicU32::new(0);
/// The library sets its probes once, and counts on them from then on.
pub static HAS_HAD_LIBRARY: AtomicBool = AtomicBool::new(false);
static SUPERVISED_LANE: AtomicUsize = AtomicUsize::new(LANES);

/// The lane of the supervisor's recording, or [`LANES`].
#[inline(always)]
pub fn supervised_lane() -> usize {
    SUPERVISED_LANE.load(Acquire)
}

/// Keeps a recording's memory mapped.
pub struct Share(&'static Place);

impl Share {
    /// The recording that runs in `lane`.
    pub fn of(lane: usize) -> Option<Self> {
        // SAFETY: a lane points into the table, or is null.
        let place = unsafe { OPEN.get(lane)?.load(SeqCst).as_ref() }?;
        place.users.fetch_add(1, SeqCst);
        Some(Self(place)).filter(|share| share.runs_in(lane))
    }

    /// The supervisor's recording, and its lane.
    pub fn supervised() -> Option<(usize, Self)> {
        let lane = supervised_lane();
        Some((lane, Self::of(lane).filter(|share| share.has(lane_options::SUPERVISED))?))
    }

    pub fn runs_in(&self, lane: usize) -> bool {
        OPEN.get(lane).is_some_and(|open| ptr::eq(open.load(SeqCst), self.0))
    }
}

impl core::ops::Deref for Share {
    type Target = Recording;

    #[inline(always)]
    fn deref(&self) -> &Recording {
        // SAFETY: a lane pointed at the place after this share was counted, so it is filled and stays so.
        unsafe { (*self.0.recording.get()).assume_init_ref() }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.users.fetch_sub(1, SeqCst);
    }
}

impl Recording {
    /// Whether it has any of these [`lane_options`].
    #[inline(always)]
    pub fn has(&self, options: u64) -> bool {
        self.options & options != 0
    }
}

/// Starts a recording in the first free lane.
pub fn open(control: &Control, file: &Descriptor, size: usize, options: u64) -> Option<usize> {
    sweep(control);
    if options & lane_options::SUPERVISED != 0 && supervised_lane() != LANES {
        return None;
    }
    let is_listeners = options & lane_options::LISTENERS != 0;
    let has_listeners = |&lane: &usize| Share::of(lane).is_some_and(|share| share.has(lane_options::LISTENERS));
    if let Some(lane) = (0..LANES).filter(|_| is_listeners).find(has_listeners) {
        return Some(lane);
    }
    // Lane zero has the fast path, which is of no use to listeners.
    let (lane, open) =
        OPEN.iter().enumerate().skip(is_listeners.into()).find(|(_, open)| open.load(SeqCst).is_null())?;
    if options & lane_options::CALLBACKS != 0 {
        crate::x86_64::vectors::prepare();
    }
    let place = TABLE.iter().find(|place| !place.is_filled.load(Acquire))?;
    let memory = Mapping::of_file(file, size, options & lane_options::LISTENERS == 0).ok()?;
    // SAFETY: it only keeps the pages out of the program's core dumps.
    let _ = unsafe { memory.advise(libc::MADV_DONTDUMP) };
    // SAFETY: the pages are mapped for as long as the recording exists, and are reached through atomics alone.
    let words = unsafe { core::slice::from_raw_parts(memory.address() as *const Word, size / size_of::<Word>()) };
    let recording = Recording {
        recorder: Recorder::open(Region::new(words)?)?,
        book: Book::new()?,
        number: OPENED.fetch_add(1, SeqCst) + 1,
        explored: AtomicU32::new(0),
        is_muted: AtomicBool::new(false),
        options,
        memory,
    };
    if recording.has(lane_options::NO_SYSCALLS) {
        process::set_avoids_syscalls(true);
    }
    // SAFETY: no lane points at an empty place, and the lock keeps other writers out.
    unsafe { (*place.recording.get()).write(recording) };
    place.is_filled.store(true, Release);
    gates::forget_orphans();
    open.store(ptr::from_ref(place).cast_mut(), SeqCst);
    if options & lane_options::SUPERVISED != 0 {
        SUPERVISED_LANE.store(lane, Release);
    } else {
        HAS_HAD_LIBRARY.store(true, Release);
    }
    process::advance_epoch();
    Some(lane)
}

/// Ends the recording in `lane`, which no site may time any longer.
pub fn close(control: &Control, lane: usize) {
    let (Some(share), Some(open)) = (Share::of(lane), OPEN.get(lane)) else { return };
    open.store(ptr::null_mut(), SeqCst);
    if supervised_lane() == lane {
        SUPERVISED_LANE.store(LANES, Release);
        process::set_avoids_syscalls(false);
    }
    process::advance_epoch();
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let flags = (libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE) as usize;
    // SAFETY: the pages are the recording's own, and any bytes are valid there.
    let _ = unsafe {
        sys::call(libc::SYS_mmap, [share.memory.address(), share.memory.size(), protection, flags, usize::MAX, 0])
    };
    drop(share);
    sweep(control);
}

fn sweep(_: &Control) {
    let is_open = |place: &Place| OPEN.iter().any(|open| ptr::eq(open.load(SeqCst), place));
    for place in TABLE.iter().filter(|place| place.is_filled.load(Acquire)) {
        if !is_open(place) && place.users.load(SeqCst) == 0 {
            place.is_filled.store(false, Release);
            // SAFETY: it is filled, has no share, and can get none while no lane points at it.
            unsafe { (*place.recording.get()).assume_init_drop() };
        }
    }
}
