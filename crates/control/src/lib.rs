//! Internal to slowcall: turns names and templates into the agent's commands, and its records back into names.
//!
//! The command line and the library both hook a process with [`Hooker::install`], which shows the steps. They differ
//! in how a command reaches the [`Agent`], and in the [`Occasion`].

mod agent;
mod arch;
mod capture;
mod glibc;
mod hooker;
mod install;
mod modules;
mod python;
mod report;
mod select;
mod spec;
mod sync;

pub use agent::{AGENT_LIBRARY, Agent, Recording, agent_file, check_preloading, empty_agent_file, fill_agent_file};
pub use glibc::{GlibcLibrary, earlier_preloads, first_library};
pub use hooker::Hooker;
pub use install::{Installation, Occasion, Placed, RunningProcess};
pub use modules::{Allocator, Image, Loaded, Object, Python, is_installed_for_python};
pub use python::{Definition, definitions_in_file, definitions_in_memory, no_python_match};
pub use report::{frames_at, hook_overhead, mean_hook_overhead, no_match};
pub use select::{HeadStart, Hookability, hookability};
pub use spec::{
    Custom, Describe, Describer, Formatter, MarkRule, PythonSpec, Request, Requirement, Rule, SamplerChoice, Spec,
    TextLimit, UnknownSampler, Use,
};
pub use sync::lock;
