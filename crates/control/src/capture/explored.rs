//! The texts that the agent finds when it explores a call's arguments for `slowcall peek`.

use slowcall_protocol::recipe::Trail;
use slowcall_template::{Captured, quote};

/// A text, and the way to it from an argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FoundText {
    /// The index of the argument.
    argument: usize,
    /// The offset in bytes of each pointer to load on the way.
    offsets: Vec<usize>,
    bytes: Vec<u8>,
    /// Whether there were more bytes.
    cut: bool,
}

impl FoundText {
    /// The texts in a call's notes, where each comes after its trail.
    pub fn list(notes: impl Iterator<Item = Captured>) -> Vec<Self> {
        let notes: Vec<_> = notes.collect();
        notes.chunks(2).filter_map(Self::from_pair).collect()
    }

    fn from_pair(pair: &[Captured]) -> Option<Self> {
        let [Captured::Scalar(trail), Captured::Text { bytes, cut }] = pair else { return None };
        let mut steps = Trail(*trail).steps();
        let argument = steps.next()?;
        let offsets = steps.map(|word| word * size_of::<u64>()).collect();
        Some(Self { argument, offsets, bytes: bytes.clone(), cut: *cut })
    }

    /// The template that reaches the text.
    fn template(&self) -> String {
        let mut value = format!("arg{}", self.argument);
        for offset in &self.offsets {
            value = if *offset == 0 { format!("[{value}]") } else { format!("[{value}+{offset}]") };
        }
        format!("{{{value}:str}}")
    }

    /// Its line in a description: the template, a tab, and the quoted text.
    pub fn line(&self) -> String {
        format!("{}\t{}\n", self.template(), quote(&self.bytes, self.cut))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trail_becomes_the_template_that_follows_it() {
        let trail = Trail::argument(1).then(2).then(0);
        let notes = [Captured::Scalar(trail.0), Captured::Text { bytes: b"found".to_vec(), cut: false }];
        assert_eq!(FoundText::list(notes.into_iter())[0].template(), "{[[arg1+16]]:str}");
    }
}
