//! What C holds in place of a pointer. A handle is a number that is never used twice, so a stale one finds nothing.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{PoisonError, RwLock};

use slowcall::__private::Misuse;

use crate::status::{Failure, Status};

pub type Handle = usize;

/// The handle of the global profiler.
pub const GLOBAL: Handle = 1;

pub struct Table<T> {
    live: RwLock<BTreeMap<Handle, T>>,
    /// How many have been freed.
    pub freed: AtomicUsize,
}

impl<T: Clone> Table<T> {
    pub const fn new() -> Self {
        Self { live: RwLock::new(BTreeMap::new()), freed: AtomicUsize::new(0) }
    }

    pub fn add(&self, value: T) -> Handle {
        static LAST: AtomicUsize = AtomicUsize::new(GLOBAL);
        let handle = LAST.fetch_add(1, Ordering::Relaxed) + 1;
        self.live.write().unwrap_or_else(PoisonError::into_inner).insert(handle, value);
        handle
    }

    pub fn get(&self, handle: Handle) -> Result<T, Failure> {
        self.live.read().unwrap_or_else(PoisonError::into_inner).get(&handle).cloned().ok_or_else(bad_handle)
    }

    /// Like `free`, it takes a null.
    pub fn free(&self, handle: Handle) {
        let removed = self.live.write().unwrap_or_else(PoisonError::into_inner).remove(&handle);
        self.freed.fetch_add(1, Ordering::Release);
        if removed.is_none() && handle > GLOBAL {
            bad_handle();
        }
    }
}

pub fn bad_handle() -> Failure {
    slowcall::global().misuse(Misuse::BadHandle);
    Failure(Status::BadArgument, "a pointer is null, or a handle has been freed".into())
}
