//! What "worst" can mean. A call's cost is a sampler's reading at its return less that at its entry.

mod built_in;
mod busy_cycles;
mod counting;
mod interface;
mod tally;

use std::sync::Arc;

pub use built_in::{Cycles, PageFaults, ThreadCpu, UserTime, WallClock};
pub use busy_cycles::BusyCycles;
pub use counting::{CallCount, MallocBytes, MallocCount};
#[doc(hidden)]
pub use interface::BuiltIn;
pub use interface::Sampler;
use slowcall_control::SamplerChoice;

use super::{Error, Target};

/// The sampler with a name as `--sampler` takes it, such as `cpu` or `calls:malloc`.
pub fn named(name: &str) -> Result<Arc<dyn Sampler>, Error> {
    Ok(match name.parse().map_err(|error| Error::Syntax(format!("{error}")))? {
        SamplerChoice::Wall | SamplerChoice::Callback { .. } | SamplerChoice::ThreadWord { .. } => Arc::new(WallClock),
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
