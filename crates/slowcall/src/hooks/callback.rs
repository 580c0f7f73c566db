//! Rust closures in the form that the agent calls.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use slowcall_protocol::{Callback, Invocation};

/// Counts the panics of one owner's callbacks.
pub(super) type Faults = Arc<AtomicU64>;

/// A closure at a fixed address. If it panics, that is counted and taken for a failure.
pub(super) struct BoxedCallback {
    callback: Box<Callback>,
    _closure: Box<dyn Send + Sync>,
}

// SAFETY: the callback only points at the closure, which is `Send`.
unsafe impl Send for BoxedCallback {}
// SAFETY: the callback only points at the closure, which is `Sync`.
unsafe impl Sync for BoxedCallback {}

impl BoxedCallback {
    pub fn new<F: Fn(&mut Invocation) -> bool + Send + Sync + 'static>(faults: &Faults, closure: F) -> Self {
        unsafe extern "C" fn call<F: Fn(&mut Invocation) -> bool>(
            context: *const c_void,
            invocation: &mut Invocation,
        ) -> bool {
            // SAFETY: the context is the pair that was boxed below, which outlives every call.
            let (closure, faults) = unsafe { &*context.cast::<(F, Faults)>() };
            catch_unwind(AssertUnwindSafe(|| closure(invocation))).unwrap_or_else(|_| {
                faults.fetch_add(1, Ordering::Relaxed);
                false
            })
        }
        let closure = Box::new((closure, Arc::clone(faults)));
        Self {
            callback: Box::new(Callback { call: call::<F>, context: (&raw const *closure).cast() }),
            _closure: closure,
        }
    }

    pub fn callback(&self) -> Callback {
        *self.callback
    }

    pub fn address(&self) -> u64 {
        &raw const *self.callback as u64
    }
}

impl std::fmt::Debug for BoxedCallback {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.callback.fmt(formatter)
    }
}
