//! What "worst" can mean. A call's cost is a sampler's reading at its return less that at its entry.

use std::sync::Arc;

use slowcall_control::SamplerChoice;
use slowcall_protocol::Command;

pub use super::counting::{CallCount, MallocBytes, MallocCount};
use super::engine::ask;
pub use super::perf::BusyCycles;
use super::{Error, Target};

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

/// One that the agent reads by itself.
#[doc(hidden)]
#[derive(Debug)]
pub struct BuiltIn(pub(super) SamplerChoice);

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

macro_rules! built_in {
    ($sampler:ty, $choice:expr) => {
        impl Sampler for $sampler {
            fn sample(&self) -> u64 {
                BuiltIn($choice(self)).sample()
            }

            fn name(&self) -> String {
                $choice(self).to_string()
            }

            fn unit(&self) -> String {
                $choice(self).unit().into()
            }

            fn built_in(&self) -> Option<BuiltIn> {
                Some(BuiltIn($choice(self)))
            }
        }
    };
}

/// Elapsed nanoseconds. It is by far the cheapest.
#[derive(Clone, Copy, Debug, Default)]
pub struct WallClock;
built_in!(WallClock, |_| SamplerChoice::Wall);

/// Elapsed ticks of the CPU's counter, sleep included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cycles;
built_in!(Cycles, |_| SamplerChoice::Cycles);

/// The calling thread's CPU time in nanoseconds, in user and kernel mode.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadCpu;
built_in!(ThreadCpu, |_| SamplerChoice::Cpu);

/// The calling thread's page faults.
#[derive(Clone, Copy, Debug, Default)]
pub struct PageFaults;
built_in!(PageFaults, |_| SamplerChoice::PageFaults);

/// Nanoseconds in user mode, which the kernel counts in scheduler ticks. The default is the calling thread's.
#[derive(Clone, Copy, Debug, Default)]
pub struct UserTime(Option<u32>);
built_in!(UserTime, |sampler: &UserTime| SamplerChoice::User(sampler.0));

impl UserTime {
    /// That of the thread of this process with this kernel id, whichever thread asks.
    pub fn of_thread(tid: u32) -> Self {
        Self(Some(tid))
    }
}

/// The sampler with a name as `--sampler` takes it, such as `cpu` or `calls:malloc`.
pub fn named(name: &str) -> Result<Arc<dyn Sampler>, Error> {
    Ok(match name.parse().map_err(|error| Error::Syntax(format!("{error}")))? {
        SamplerChoice::Wall | SamplerChoice::Callback { .. } => Arc::new(WallClock),
        SamplerChoice::Cycles => Arc::new(Cycles),
        SamplerChoice::Cpu => Arc::new(ThreadCpu),
        SamplerChoice::User(tid) => Arc::new(UserTime(tid)),
        SamplerChoice::BusyCycles => Arc::new(BusyCycles::new()),
        SamplerChoice::PageFaults => Arc::new(PageFaults),
        SamplerChoice::Mallocs => Arc::new(MallocCount::new()?),
        SamplerChoice::MallocBytes => Arc::new(MallocBytes::new()?),
        SamplerChoice::Calls(patterns) => {
            Arc::new(CallCount::new(patterns.iter().map(|pattern| Target::Name(pattern.to_string())))?)
        }
    })
}
