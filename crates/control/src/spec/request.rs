//! Functions that the library's caller picks one by one, each with settings of its own.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use slowcall_symbols::Function;
use slowcall_template::{Captured, Template};

use super::{Describe, SamplerChoice};

/// One function to hook, whatever the spec's patterns say.
#[derive(Clone, Debug)]
pub struct Request {
    /// The index of its module in the image.
    pub module: usize,
    /// The function.
    pub function: Function,
    /// What to do with it.
    pub usage: Use,
}

/// What is to be done with a requested function.
#[derive(Clone, Debug)]
pub enum Use {
    /// It is timed.
    Time(Arc<Custom>),
    /// It is patched so that listeners and a replacement can be added to it.
    Listen,
}

/// How the calls of a requested function are measured and described.
#[derive(Clone, Debug, Default)]
pub struct Custom {
    /// What gives them their cost.
    pub sampler: SamplerChoice,
    /// What gives them their description.
    pub describer: Describer,
}

/// Where a call's description comes from. A callback is given by its address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Describer {
    /// Calls have no description.
    #[default]
    Nothing,
    /// A template that the user wrote.
    Template(Describe),
    /// Templates that were made from the function's signature.
    Signature {
        /// The call alone, as in `parse(rows=3)`.
        call: Template,
        /// The same reads, and then the result, if that can be shown.
        with_result: Option<Template>,
    },
    /// A template says what to capture at entry, and the user's code formats the values.
    Formatted(Template, Formatter),
    /// A callback writes the text at entry.
    AtEntry(u64),
    /// Two callbacks share the work.
    TwoStep {
        /// Copies a value at entry.
        copy: u64,
        /// Writes the text from that value, for a worst call.
        format: u64,
    },
    /// The agent searches this many calls for the texts that their arguments lead to.
    Explore(u32),
}

type Format = dyn Fn(&Template, &[Captured]) -> String + Send + Sync;

/// Formats what a template captured, when a report is made. Only its clones are equal to it.
#[derive(Clone)]
pub struct Formatter(Arc<Format>);

impl Formatter {
    /// Wraps the user's code.
    pub fn new(format: impl Fn(&Template, &[Captured]) -> String + Send + Sync + 'static) -> Self {
        Self(Arc::new(format))
    }

    pub(crate) fn format(&self, template: &Template, captured: &[Captured]) -> String {
        self.0(template, captured)
    }

    fn address(&self) -> *const () {
        Arc::as_ptr(&self.0).cast()
    }
}

impl PartialEq for Formatter {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl Eq for Formatter {}

impl Hash for Formatter {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.address().hash(hasher);
    }
}

impl fmt::Debug for Formatter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Formatter").field(&self.address()).finish()
    }
}
