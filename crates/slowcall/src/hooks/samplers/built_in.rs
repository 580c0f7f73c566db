//! The samplers that the agent reads by itself, with no callback.

use slowcall_control::SamplerChoice;

use super::{BuiltIn, Sampler};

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
pub struct UserTime(pub(super) Option<u32>);
built_in!(UserTime, |sampler: &UserTime| SamplerChoice::User(sampler.0));

impl UserTime {
    /// That of the thread of this process with this kernel id, whichever thread asks.
    pub fn of_thread(tid: u32) -> Self {
        Self(Some(tid))
    }
}
