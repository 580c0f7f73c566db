//! Internal to slowcall: turns names and templates into the agent's commands, and its records back into names.
//!
//! The command line and the library both drive the agent through this crate. They differ in how a command gets there,
//! which is what [`Agent`] abstracts.

mod agent;
mod calibrate;
mod callees;
mod callers;
mod catalog;
mod custom;
mod findings;
mod glibc;
mod hooker;
mod image;
mod methods;
mod object;
mod policy;
mod probes;
mod recipes;
mod recording;
mod runtimes;
mod sampler;
mod shown;
mod signature;
mod spec;
mod targets;
mod unmatched;

pub use agent::{AGENT_LIBRARY, Agent, agent_file};
pub use calibrate::{hook_overhead, mean_hook_overhead};
pub use custom::{Custom, Placed, Use, Wording};
pub use findings::no_match;
pub use glibc::GlibcLibrary;
pub use hooker::{Hooker, Installation};
pub use image::{Image, Loaded};
pub use object::Object;
pub use policy::{Treatment, treatment};
pub use recording::Recording;
pub use sampler::{SamplerChoice, UnknownSampler};
pub use spec::{Describe, Requirement, Rule, Spec, TextLimit};
