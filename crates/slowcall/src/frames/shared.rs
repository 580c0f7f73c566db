//! What the handles of one profiler share: its current store, and its mode.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

use super::Builder;
use super::fork::{self, ForkLock};
use super::quick::mode;
use super::sampler::Sampler;
use super::store::Store;

/// A copy of the global profiler's mode, so that a frame that is switched off costs one load.
static GLOBAL_MODE: AtomicU64 = AtomicU64::new(mode::ENABLED);

#[inline(always)]
pub(super) fn global_mode() -> u64 {
    if cfg!(feature = "off") { 0 } else { GLOBAL_MODE.load(Ordering::Relaxed) }
}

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
    pub sampler: Sampler,
}

impl Shared {
    pub fn new(builder: Builder, is_global: bool) -> Self {
        let store = Arc::new(Store::new(&builder));
        let shared = Self {
            current: AtomicPtr::new(Arc::as_ptr(&store).cast_mut()),
            mode: AtomicU64::new(0),
            is_enabled: AtomicBool::new(true),
            is_timed: AtomicBool::new(!builder.sampling_only),
            is_global,
            builder,
            store: ForkLock::new(store),
            sampler: Sampler::default(),
        };
        shared.store.with(|store| shared.publish_mode(store));
        shared
    }

    /// The current store, which in a forked child is a new one.
    pub fn store(&self) -> Arc<Store> {
        let store = self.store.with(|store| Arc::clone(store));
        if store.generation == fork::generation() { store } else { self.replace(&store) }
    }

    pub fn reset(&self) {
        self.replace(&self.store());
    }

    #[inline(always)]
    pub fn mode(&self) -> u64 {
        if cfg!(feature = "off") { 0 } else { self.mode.load(Ordering::Relaxed) }
    }

    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        !cfg!(feature = "off") && self.is_enabled.load(Ordering::Relaxed)
    }

    pub fn set_enabled(&self, is_enabled: bool) {
        self.set(&self.is_enabled, is_enabled);
    }

    #[inline(always)]
    pub fn is_timed(&self) -> bool {
        self.is_timed.load(Ordering::Relaxed)
    }

    pub fn set_timed(&self, is_timed: bool) {
        self.set(&self.is_timed, is_timed);
    }

    fn set(&self, setting: &AtomicBool, is_on: bool) {
        setting.store(is_on, Ordering::Relaxed);
        self.store.with(|store| self.publish_mode(store));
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
        let timed = if self.is_timed() { mode::TIMED } else { 0 };
        let is_enabled = self.is_enabled.load(Ordering::Relaxed);
        let mode = if is_enabled { u64::from(store.number) << 32 | timed | mode::ENABLED } else { 0 };
        self.mode.store(mode, Ordering::Relaxed);
        if self.is_global {
            GLOBAL_MODE.store(mode, Ordering::Relaxed);
        }
    }
}
