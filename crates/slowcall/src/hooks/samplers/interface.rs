//! What a profiler asks of a sampler.

use std::sync::Arc;

use slowcall_control::SamplerChoice;
use slowcall_protocol::Command;

use crate::hooks::engine::ask;

/// A number that never falls, read on the thread that makes a call and inside its hook.
///
/// A call during which it falls, or panics, is counted as untimed. Closures are samplers too.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
///
/// static ROWS_READ: AtomicU64 = AtomicU64::new(0);
///
/// struct Rows;
///
/// impl slowcall::hooks::Sampler for Rows {
///     fn sample(&self) -> u64 {
///         ROWS_READ.load(Ordering::Relaxed)
///     }
/// }
/// ```
pub trait Sampler: Send + Sync + 'static {
    /// The present reading.
    fn sample(&self) -> u64;

    /// What reports call it.
    fn name(&self) -> String {
        "custom".into()
    }

    /// What it counts. Reports scale `ns` and `bytes`.
    fn unit(&self) -> String {
        "units".into()
    }

    #[doc(hidden)]
    fn note(&self) -> String {
        String::new()
    }

    #[doc(hidden)]
    fn built_in(&self) -> Option<BuiltIn> {
        None
    }
}

/// A sampler that the agent reads by itself.
#[doc(hidden)]
#[derive(Debug)]
pub struct BuiltIn(pub(in crate::hooks) SamplerChoice);

impl BuiltIn {
    pub(super) fn sample(&self) -> u64 {
        let (sampler, argument) = self.0.in_agent(0);
        ask(Command::Sample { sampler: sampler as u64, argument }).unwrap_or(0)
    }
}

impl<F: Fn() -> u64 + Send + Sync + 'static> Sampler for F {
    fn sample(&self) -> u64 {
        self()
    }
}

/// Several functions can share a sampler this way.
impl<S: Sampler + ?Sized> Sampler for Arc<S> {
    fn sample(&self) -> u64 {
        S::sample(self)
    }

    fn name(&self) -> String {
        S::name(self)
    }

    fn unit(&self) -> String {
        S::unit(self)
    }

    fn note(&self) -> String {
        S::note(self)
    }

    fn built_in(&self) -> Option<BuiltIn> {
        S::built_in(self)
    }
}
