//! The samplers by name.

use std::fmt;
use std::str::FromStr;

use slowcall_protocol::recipe::Sampler;
use slowcall_protocol::{MALLOC_BYTES, MALLOCS, ThreadWord};
use slowcall_read::Scale;
use slowcall_symbols::Pattern;

/// What "worst" means for a function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SamplerChoice {
    /// Elapsed time.
    #[default]
    Wall,
    /// Elapsed ticks of the CPU's counter.
    Cycles,
    /// The thread's CPU time.
    Cpu,
    /// Time in user mode, of the calling thread or of the one with this id.
    User(Option<u32>),
    /// The thread's CPU time in ticks of the CPU's counter.
    BusyCycles,
    /// The thread's page faults.
    PageFaults,
    /// The thread's calls of the allocator.
    Mallocs,
    /// The bytes that those asked for.
    MallocBytes,
    /// The thread's calls of these functions.
    Calls(Vec<Pattern>),
    /// A callback of the library's.
    Callback {
        /// Where it is.
        address: u64,
        /// What the report calls it.
        name: String,
        /// What it counts.
        unit: String,
    },
    /// A count that the library keeps for each thread.
    ThreadWord {
        /// Where it is.
        word: ThreadWord,
        /// What the report calls it.
        name: &'static str,
        /// What it counts.
        unit: &'static str,
    },
}

/// The text names no sampler.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownSampler(String);

const NAMED: [(&str, SamplerChoice); 8] = [
    ("wall", SamplerChoice::Wall),
    ("cycles", SamplerChoice::Cycles),
    ("cpu", SamplerChoice::Cpu),
    ("user", SamplerChoice::User(None)),
    ("busy-cycles", SamplerChoice::BusyCycles),
    ("page-faults", SamplerChoice::PageFaults),
    ("mallocs", SamplerChoice::Mallocs),
    ("malloc-bytes", SamplerChoice::MallocBytes),
];

impl SamplerChoice {
    /// What its readings count.
    pub fn unit(&self) -> &str {
        match self {
            Self::Wall | Self::Cpu | Self::User(_) => "ns",
            Self::Cycles | Self::BusyCycles => "cycles",
            Self::PageFaults => "faults",
            Self::Mallocs => "mallocs",
            Self::MallocBytes => "bytes",
            Self::Calls(_) => "calls",
            Self::Callback { unit, .. } => unit,
            Self::ThreadWord { unit, .. } => unit,
        }
    }

    /// The agent's sampler and its argument. `counter` is the one that a `calls:` sampler has been given.
    pub fn in_agent(&self, counter: usize) -> (Sampler, u64) {
        match self {
            Self::Wall => (Sampler::Wall, 0),
            Self::Cycles => (Sampler::Cycles, 0),
            Self::Cpu | Self::BusyCycles => (Sampler::Cpu, 0),
            Self::User(tid) => (Sampler::User, tid.unwrap_or(0).into()),
            Self::PageFaults => (Sampler::PageFaults, 0),
            Self::Mallocs => (Sampler::Counter, MALLOCS as u64),
            Self::MallocBytes => (Sampler::Counter, MALLOC_BYTES as u64),
            Self::Calls(_) => (Sampler::Counter, counter as u64),
            Self::Callback { address, .. } => (Sampler::Callback, *address),
            Self::ThreadWord { word, .. } => (Sampler::ThreadWord, word.to_word()),
        }
    }

    pub(crate) fn scale(&self) -> Scale {
        match self {
            Self::Wall => Scale::Wall,
            Self::BusyCycles => Scale::SampledAsTicks,
            _ => Scale::Sampled,
        }
    }

    /// What a reader of its figures must know.
    pub(crate) fn caveat(&self) -> &'static str {
        match self {
            Self::BusyCycles => {
                "busy-cycles comes from the thread's CPU time at the counter's rate, not from a hardware counter."
            }
            Self::User(_) => {
                "The kernel counts user time in scheduler ticks, so short calls read as zero or a whole tick."
            }
            _ => "",
        }
    }

    /// The functions whose calls it counts.
    pub fn counted(&self) -> &[Pattern] {
        if let Self::Calls(patterns) = self { patterns } else { &[] }
    }

    /// Whether a reading is a system call.
    pub fn needs_syscalls(&self) -> bool {
        matches!(self, Self::Cpu | Self::User(_) | Self::BusyCycles | Self::PageFaults)
    }
}

impl FromStr for SamplerChoice {
    type Err = UnknownSampler;

    fn from_str(text: &str) -> Result<Self, UnknownSampler> {
        if let Some(pattern) = text.strip_prefix("calls:") {
            let pattern = pattern.trim().parse().map_err(|error| UnknownSampler(format!("{error}")))?;
            return Ok(Self::Calls(vec![pattern]));
        }
        if let Some(tid) = text.strip_prefix("user:").and_then(|tid| tid.trim().parse().ok()) {
            return Ok(Self::User(Some(tid)));
        }
        NAMED.into_iter().find_map(|(name, choice)| (name == text).then_some(choice)).ok_or_else(|| {
            let names = NAMED.map(|(name, _)| name).join(", ");
            UnknownSampler(format!("there is no sampler {text:?}; use one of {names}, user:TID or calls:PATTERN"))
        })
    }
}

impl fmt::Display for SamplerChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Callback { name, .. } => formatter.write_str(name),
            Self::ThreadWord { name, .. } => formatter.write_str(name),
            Self::User(Some(tid)) => write!(formatter, "user:{tid}"),
            Self::Calls(patterns) => {
                write!(formatter, "calls:{}", patterns.iter().map(Pattern::to_string).collect::<Vec<_>>().join(","))
            }
            _ => formatter.write_str(NAMED.into_iter().find(|(_, choice)| choice == self).map_or("", |(name, _)| name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sampler_prints_as_it_was_written() {
        for name in NAMED.map(|(name, _)| name).into_iter().chain(["user:42", "calls:malloc"]) {
            assert_eq!(name.parse::<SamplerChoice>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn an_unknown_name_gets_the_list_of_known_ones() {
        let error = "speed".parse::<SamplerChoice>().unwrap_err();
        assert!(error.to_string().contains("use one of wall, cycles, cpu"));
    }
}
