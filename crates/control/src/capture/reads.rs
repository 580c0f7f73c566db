//! The values that are read from the calls at one entry, and when each is read.

use slowcall_protocol::recipe::Sampler;
use slowcall_record::layout::ARGUMENTS;
use slowcall_record::layout::call_flags::{NOTED, SAMPLED, UNUSUAL};
use slowcall_record::layout::function_flags::{DESCRIBED, DESCRIBED_AT_RETURN};
use slowcall_template::{Base, Read, Shape, Step, Template};

use crate::spec::{Describer, TextLimit};

/// How the calls at one entry are described, grouped and measured. It holds no address of a variable, so one number
/// stands for it in every process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Capture {
    pub(super) describer: Describer,
    pub(super) key: Option<Template>,
    /// Reads that would give a wrong value at this entry.
    pub(super) unknown: Vec<Read>,
    pub(super) sampler: Sampler,
    pub(super) sampler_argument: u64,
    pub(super) text_limit: TextLimit,
}

/// Where the reader finds what a read captured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Nowhere,
    /// It is worked out from the argument registers, which every call keeps.
    Registers,
    EntryNotes,
    ReturnNotes,
}

impl Capture {
    /// Whether the agent has nothing to do but time the calls.
    pub fn is_plain(&self) -> bool {
        self.describer == Describer::Nothing && self.key.is_none() && self.sampler == Sampler::Wall
    }

    pub(super) fn described_reads(&self) -> impl Iterator<Item = (&Read, Source)> {
        let (reads, defers_memory) = match &self.describer {
            Describer::Template(describe) => (describe.template.reads(), describe.after),
            Describer::Signature { call, with_result } => (with_result.as_ref().unwrap_or(call).reads(), false),
            Describer::Formatted(template, _) => (template.reads(), false),
            _ => (&[][..], false),
        };
        reads.iter().map(move |read| {
            let source = match read.value.base {
                _ if self.unknown.contains(read) => Source::Nowhere,
                _ if read.at_return() || (defers_memory && reads_memory(read)) => Source::ReturnNotes,
                Base::Arg(index) if !reads_memory(read) && usize::from(index) < ARGUMENTS => Source::Registers,
                _ => Source::EntryNotes,
            };
            (read, source)
        })
    }

    pub(super) fn key_reads(&self) -> impl Iterator<Item = (&Read, Source)> {
        self.key.iter().flat_map(Template::reads).map(|read| {
            if self.unknown.contains(read) {
                (read, Source::Nowhere)
            } else if read.at_return() {
                (read, Source::ReturnNotes)
            } else {
                (read, Source::EntryNotes)
            }
        })
    }

    fn all_reads(&self) -> impl Iterator<Item = (&Read, Source)> {
        self.described_reads().chain(self.key_reads())
    }

    /// The arguments that are read at return but are gone by then. They are the first of the entry notes.
    pub(super) fn saved_bases(&self) -> Vec<&Base> {
        let late = self.all_reads().filter(|&(_, source)| source == Source::ReturnNotes);
        let is_gone = |base: &&Base| match base {
            Base::Arg(index) => usize::from(*index) >= ARGUMENTS,
            Base::FloatArg(_) => true,
            _ => false,
        };
        late.flat_map(|(read, _)| read.values()).map(|value| &value.base).filter(is_gone).collect()
    }

    /// The flags of its function's record, which say when a call's description is known.
    pub fn function_flags(&self) -> u32 {
        let mut flags = 0;
        for (read, source) in self.described_reads() {
            match source {
                Source::Registers | Source::EntryNotes => flags |= DESCRIBED,
                // The value is there at entry, and reading it has only been put off.
                Source::ReturnNotes if !read.at_return() => flags |= DESCRIBED_AT_RETURN,
                _ => {}
            }
        }
        flags
    }

    /// The flags of its calls.
    pub fn call_flags(&self) -> u32 {
        let mut flags = 0;
        if self.takes_entry_notes() {
            flags |= NOTED;
        }
        if self.key.is_some() && !self.has_whole_key_at_entry() {
            flags |= UNUSUAL;
        }
        if self.sampler != Sampler::Wall {
            flags |= SAMPLED;
        }
        flags
    }

    /// Such a key shows in the call's record, and the fast path can find its group.
    fn has_whole_key_at_entry(&self) -> bool {
        let has_part_in = |wanted| self.key_reads().any(|(_, source)| source == wanted);
        has_part_in(Source::EntryNotes) && !has_part_in(Source::ReturnNotes)
    }

    fn takes_entry_notes(&self) -> bool {
        matches!(self.describer, Describer::AtEntry(_) | Describer::TwoStep { .. } | Describer::Explore(_))
            || self.all_reads().any(|(_, source)| source == Source::EntryNotes)
            || !self.saved_bases().is_empty()
    }

    /// The names of the variables that it reads.
    pub fn globals(&self) -> impl Iterator<Item = &str> {
        self.all_reads().flat_map(|(read, _)| read.values()).filter_map(|value| match &value.base {
            Base::GlobalAddress(name) => Some(name.as_str()),
            _ => None,
        })
    }
}

pub(crate) fn reads_memory(read: &Read) -> bool {
    read.shape != Shape::Scalar || read.value.steps.iter().any(|step| !matches!(step, Step::Add(_)))
}

pub(super) fn uses_arguments(read: &Read) -> bool {
    read.values().any(|value| matches!(value.base, Base::Arg(_) | Base::FloatArg(_)))
}

pub(super) fn uses_result(read: &Read) -> bool {
    read.values().any(|value| matches!(value.base, Base::Return | Base::FloatReturn))
}
