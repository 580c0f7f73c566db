//! Turns the notes that the agent took into the text of a description or a key.

use slowcall_read::Description;
use slowcall_record::notes::{self, Kind};
use slowcall_template::{Base, Captured, Read, Step, Template, Transform};

use super::explored::FoundText;
use super::reads::{Capture, Source};
use crate::spec::Describer;

impl Capture {
    /// A call's description. It may run the user's code.
    pub fn describe(&self, description: &Description) -> String {
        match &self.describer {
            Describer::Nothing => String::new(),
            Describer::Template(describe) => describe.template.render(&self.described_values(description)),
            Describer::Formatted(template, formatter) => {
                formatter.format(template, &self.described_values(description))
            }
            Describer::Signature { call, with_result } => {
                let values = self.described_values(description);
                // A call that is open, or never returned, is better shown with no result than with an unknown one.
                let has_result = values.last() != Some(&Captured::Missing);
                with_result.as_ref().filter(|_| has_result).unwrap_or(call).render(&values)
            }
            Describer::AtEntry(_) => description.text(),
            // What was noted at entry is only for the second callback to read.
            Describer::TwoStep { .. } => Description { entry_notes: Vec::new(), ..description.clone() }.text(),
            Describer::Explore(_) => {
                FoundText::list(noted_values(&description.entry_notes)).iter().map(FoundText::lines).collect()
            }
        }
    }

    /// One value for each of the description's reads.
    fn described_values(&self, description: &Description) -> Vec<Captured> {
        let mut at_entry = noted_values(&description.entry_notes).skip(self.saved_bases().len());
        let mut at_return = noted_values(&description.return_notes);
        let mut values = Vec::new();
        for (read, source) in self.described_reads() {
            let value = match source {
                Source::Registers => from_registers(read, &description.head.arguments),
                Source::EntryNotes => at_entry.next(),
                Source::ReturnNotes => at_return.next(),
                Source::Nowhere => None,
            };
            values.push(value.unwrap_or(Captured::Missing));
        }
        values
    }

    /// A group's key as text, and as a number if it is one bucket of numbers that are not negative.
    pub fn key(&self, notes: &[u64]) -> (String, Option<u64>) {
        self.key.as_ref().map(|template| key_of(template, &self.key_values(notes))).unwrap_or_default()
    }

    /// One value for each of the key's reads. The notes from the entry come before those from the return.
    fn key_values(&self, notes: &[u64]) -> Vec<Captured> {
        let entry_count = self.key_reads().filter(|&(_, source)| source == Source::EntryNotes).count();
        let mut at_entry = noted_values(notes);
        let mut at_return = noted_values(notes).skip(entry_count);
        let mut values = Vec::new();
        for (_, source) in self.key_reads() {
            let value = match source {
                Source::EntryNotes => at_entry.next(),
                Source::ReturnNotes => at_return.next(),
                Source::Registers | Source::Nowhere => None,
            };
            values.push(value.unwrap_or(Captured::Missing));
        }
        values
    }
}

/// A group's key as text, and as a number if it is one bucket of numbers that are not negative.
pub(super) fn key_of(template: &Template, values: &[Captured]) -> (String, Option<u64>) {
    let number = match (template.reads(), values) {
        ([read], [value]) if read.transform == Some(Transform::Pow2) => {
            template.number(0, value).and_then(Result::ok).and_then(|number| u64::try_from(number).ok())
        }
        _ => None,
    };
    (template.render(values), number)
}

/// The value of a read that only adds offsets to an argument.
fn from_registers(read: &Read, arguments: &[u64]) -> Option<Captured> {
    let Base::Arg(index) = read.value.base else { return None };
    let mut value = *arguments.get(usize::from(index))?;
    for step in &read.value.steps {
        let &Step::Add(offset) = step else { return None };
        value = value.wrapping_add_signed(offset);
    }
    Some(Captured::Scalar(value))
}

pub(super) fn noted_values(words: &[u64]) -> impl Iterator<Item = Captured> {
    notes::split(words, |&word| word).map(|(kind, len, value)| match (kind, value) {
        (Kind::Scalar, &[bits]) => Captured::Scalar(bits),
        (Kind::Unreadable, &[address]) => Captured::Unreadable(address),
        (Kind::Null, _) => Captured::Null,
        (Kind::Text | Kind::CutText, _) => {
            Captured::Text { bytes: Description::bytes(value, len), cut: kind == Kind::CutText }
        }
        _ => Captured::Missing,
    })
}
