//! The profiler's handle: entering and leaving, its modes, and its sampler.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use slowcall_read::SamplerThread;
use slowcall_record::FrameEnd;
use slowcall_record::layout::call_flags::{RESUMED, SCOPED};
use slowcall_record::layout::{Misuse, Untimed};

use super::quick::mode;
use super::store::Store;
use super::thread_slot::{Named, ThreadSlot, Words, outcome};
use super::{Builder, Frame, Guard, Profiled};
use crate::system::{self, ForkLock};

static GLOBAL: LazyLock<FrameProfiler> =
    LazyLock::new(|| FrameProfiler::from_builder(Builder::default().max_depth(128), true));
/// A copy of that profiler's mode, so that a frame that is switched off costs one load.
static GLOBAL_MODE: AtomicU64 = AtomicU64::new(mode::ENABLED);

/// The profiler of [`frame!`](crate::frame) and [`#[profile]`](crate::profile). It holds 4,096 paths, 128 deep.
///
/// Under `slowcall run` or `slowcall attach`, its frames also go into that profile, where they nest with hooked calls.
#[inline(always)]
pub fn global() -> &'static FrameProfiler {
    &GLOBAL
}

/// Whether the [`global`] profiler records.
#[inline(always)]
pub fn is_enabled() -> bool {
    global_mode() != 0
}

#[inline(always)]
pub(super) fn global_mode() -> u64 {
    if cfg!(feature = "off") { 0 } else { GLOBAL_MODE.load(Ordering::Relaxed) }
}

/// A call tree of frames, with a stack for each thread. Clones are handles to one tree.
///
/// Its memory is fixed. No misuse panics or closes a frame early: it is counted, and shown in the report. A forked
/// child starts with an empty tree.
///
/// ```
/// let frames = slowcall::FrameProfiler::new(64);
/// frames.enter("checkout");
/// {
///     let _validating = frames.frame("validate");
/// }
/// frames.leave();
/// let paths: Vec<_> = frames.paths().iter().map(|row| row.path.join(";")).collect();
/// assert_eq!(paths, ["checkout;validate", "checkout"]);
/// ```
#[derive(Clone)]
pub struct FrameProfiler(pub(super) Arc<Shared>);

pub(super) struct Shared {
    /// The address of the store in `store`, for comparing without the lock.
    pub current: AtomicPtr<Store>,
    /// The [`mode`] of that store and of the next two fields.
    mode: AtomicU64,
    is_enabled: AtomicBool,
    is_timed: AtomicBool,
    pub is_global: bool,
    builder: Builder,
    store: ForkLock<Arc<Store>>,
    /// With the generation that started it.
    sampler: ForkLock<Option<(SamplerThread, u32)>>,
    /// The last sampler's interval in nanoseconds, or zero.
    pub interval: AtomicU64,
}

impl Shared {
    pub fn store(&self) -> Arc<Store> {
        let store = self.store.with(|store| Arc::clone(store));
        if store.generation == system::generation() { store } else { self.replace(&store) }
    }

    /// Starts a new store, unless another thread has already replaced `old`.
    fn replace(&self, old: &Arc<Store>) -> Arc<Store> {
        let new = Arc::new(Store::new(&self.builder));
        self.store.with(|store| {
            if Arc::ptr_eq(store, old) {
                *store = new;
                self.current.store(Arc::as_ptr(store).cast_mut(), Ordering::Relaxed);
                self.publish_mode(store);
            }
            Arc::clone(store)
        })
    }

    /// Call it with the store's lock held.
    fn publish_mode(&self, store: &Store) {
        let timed = if self.is_timed.load(Ordering::Relaxed) { mode::TIMED } else { 0 };
        let is_enabled = self.is_enabled.load(Ordering::Relaxed);
        let mode = if is_enabled { u64::from(store.number) << 32 | timed | mode::ENABLED } else { 0 };
        self.mode.store(mode, Ordering::Relaxed);
        if self.is_global {
            GLOBAL_MODE.store(mode, Ordering::Relaxed);
        }
    }

    fn set(&self, setting: &AtomicBool, is_on: bool) {
        setting.store(is_on, Ordering::Relaxed);
        self.store.with(|store| self.publish_mode(store));
    }
}

impl FrameProfiler {
    /// A profiler whose tree has at most this many rows. The last is kept for `_overflow`, which takes the rest.
    pub fn new(max_paths: usize) -> Self {
        Self::builder().max_paths(max_paths).build()
    }

    /// For a profiler with other settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) fn from_builder(builder: Builder, is_global: bool) -> Self {
        system::watch_forks();
        let store = Arc::new(Store::new(&builder));
        let shared = Shared {
            current: AtomicPtr::new(Arc::as_ptr(&store).cast_mut()),
            mode: AtomicU64::new(0),
            is_enabled: AtomicBool::new(true),
            is_timed: AtomicBool::new(!builder.sampling_only),
            is_global,
            builder,
            store: ForkLock::new(store),
            sampler: ForkLock::default(),
            interval: AtomicU64::new(0),
        };
        shared.set(&shared.is_enabled, true);
        Self(Arc::new(shared))
    }

    /// Opens a frame, for [`leave`](Self::leave) to close on the same thread.
    pub fn enter(&self, name: impl AsRef<[u8]>) {
        self.enter_named(Named::Bytes(name.as_ref()));
    }

    #[doc(hidden)]
    pub fn enter_frame(&self, frame: &Frame) {
        self.enter_named(Named::Frame(frame));
    }

    #[inline(always)]
    fn enter_named(&self, name: Named) {
        if cfg!(feature = "off") {
            return;
        }
        match ThreadSlot::current(&self.0) {
            Some(thread_slot) if self.is_enabled() && thread_slot.enter(name, 0, self.is_timed()).is_some() => {}
            Some(thread_slot) => thread_slot.skip_enter(),
            None => self.count_without_thread_slot(name, 0),
        }
    }

    /// Closes the frame of this thread's last [`enter`](Self::enter).
    pub fn leave(&self) {
        self.leave_with(false, Words::default);
    }

    /// The same, with a description that is worded only if the call is among the worst.
    pub fn leave_described(&self, describe: impl FnOnce() -> String) {
        self.leave_with(false, || Words::describing(Some(describe)));
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn leave_with(&self, is_unwound: bool, describe: impl FnOnce() -> Words) {
        if !cfg!(feature = "off")
            && let Some(thread_slot) = ThreadSlot::current(&self.0)
            && let Some(ticket) = thread_slot.ticket_for_leave()
        {
            thread_slot.leave(ticket, FrameEnd::Whole, outcome(is_unwound), None, describe);
        }
    }

    /// Opens a frame that lasts as long as its guard.
    pub fn frame(&self, name: impl AsRef<[u8]>) -> Guard {
        self.open(Named::Bytes(name.as_ref()), 0, self.is_timed()).0
    }

    /// The same, without looking the name up each time.
    #[inline(always)]
    pub fn scope(&self, frame: &Frame) -> Guard {
        Guard::open(self.mode(), frame, || self)
    }

    #[inline(always)]
    fn mode(&self) -> u64 {
        if cfg!(feature = "off") { 0 } else { self.0.mode.load(Ordering::Relaxed) }
    }

    /// Makes a future one call of a frame, on whichever threads poll it.
    pub fn future<F: Future>(&self, frame: &'static Frame, future: F) -> Profiled<F> {
        Profiled::new(Some(self.clone()), frame, future)
    }

    /// Gives the guard, and when its frame began.
    pub(super) fn open(&self, name: Named, flags: u32, is_timed: bool) -> (Guard, u64) {
        if !self.is_enabled() {
            return (Guard::INERT, 0);
        }
        let Some(thread_slot) = ThreadSlot::current(&self.0) else {
            self.count_without_thread_slot(name, flags);
            return (Guard::INERT, 0);
        };
        match thread_slot.enter(name, flags | SCOPED, is_timed) {
            Some((ticket, now)) => {
                thread_slot.offer_shortcut(self.mode());
                (Guard::new(thread_slot.store.number, ticket.depth()), now)
            }
            None => (Guard::INERT, 0),
        }
    }

    #[cold]
    fn count_without_thread_slot(&self, name: Named, flags: u32) {
        let store = self.0.store();
        if let Some(function) = name.record_in(&store).filter(|_| flags & RESUMED == 0 && self.is_enabled()) {
            store.recorder.count_shared(function, Untimed::OutOfMemory);
        }
    }

    /// How many recorded frames the calling thread has open.
    pub fn depth(&self) -> usize {
        ThreadSlot::current(&self.0).map_or(0, |thread_slot| thread_slot.depth())
    }

    /// Forgets everything, open frames included. A running sampler goes on.
    pub fn reset(&self) {
        self.0.replace(&self.0.store());
    }

    /// Switches recording on or off. Frames that are open end as they began.
    pub fn set_enabled(&self, is_enabled: bool) {
        self.0.set(&self.0.is_enabled, is_enabled);
    }

    /// Whether it records.
    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        !cfg!(feature = "off") && self.0.is_enabled.load(Ordering::Relaxed)
    }

    /// In sampling-only mode frames are counted and no clock is read, so only the sampler says where the time goes.
    /// It is for loops so hot that timing each frame would measure only the timing.
    pub fn set_sampling_only(&self, is_on: bool) {
        self.0.set(&self.0.is_timed, !is_on);
    }

    #[inline(always)]
    pub(super) fn is_timed(&self) -> bool {
        self.0.is_timed.load(Ordering::Relaxed)
    }

    /// Starts a thread that notes every thread's innermost frame at each multiple of `interval`, down to 10 µs. It
    /// does nothing if one is running, and fails for an interval of zero.
    pub fn start_sampling(&self, interval: Duration) -> io::Result<()> {
        if interval.is_zero() {
            self.misuse(Misuse::ZeroInterval);
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the sampling interval is zero; give one such as 2 ms",
            ));
        }
        let shared = Arc::downgrade(&self.0);
        let look = move || {
            let Some(store) = shared.upgrade().map(|shared| shared.store()) else { return };
            slowcall_read::sample(&store.recorder);
            store.ticks.fetch_add(1, Ordering::Relaxed);
        };
        self.0.sampler.with(|sampler| {
            if !is_running(sampler) {
                let thread = SamplerThread::start(interval, look)?;
                self.0.interval.store(thread.sampling().interval, Ordering::Relaxed);
                *sampler = Some((thread, system::generation()));
            }
            Ok(())
        })
    }

    /// Stops the sampler, if it runs. Its counts stay.
    pub fn stop_sampling(&self) {
        drop(self.0.sampler.with(Option::take));
    }

    /// Whether the sampler runs.
    pub fn is_sampling(&self) -> bool {
        self.0.sampler.with(|sampler| is_running(sampler))
    }

    /// How often the sampler has looked, whether or not any frame was open.
    pub fn ticks(&self) -> u64 {
        self.0.store().ticks.load(Ordering::Relaxed)
    }

    #[doc(hidden)]
    pub fn misuse(&self, kind: Misuse) {
        self.0.store().recorder.misuse(kind);
    }
}

fn is_running(sampler: &Option<(SamplerThread, u32)>) -> bool {
    sampler.as_ref().is_some_and(|&(_, generation)| generation == system::generation())
}

impl Default for FrameProfiler {
    fn default() -> Self {
        Self::builder().build()
    }
}

/// Two handles are equal if they are to one tree.
impl PartialEq for FrameProfiler {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for FrameProfiler {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("FrameProfiler").field("is_global", &self.0.is_global).finish_non_exhaustive()
    }
}
