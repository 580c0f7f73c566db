//! The facts that explain a worst call, as sections of raw words. Each starts with a word of `section | words << 8`.

/// What a section holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// For each direct child: its node, and its calls and ticks during this call. The costliest, if there are many.
    Children,
    /// For each long call inside this one: its node, start and ticks.
    Timeline,
    /// The [`super::UsageReading`] before the call, and the one after it.
    Usage,
    /// A copied stack: image, return address, stack pointer, frame pointer, and then its words.
    NativeStack,
    /// The length of a stack that is given as text, and then its bytes.
    TextStack,
    /// For a span, its longest [`super::Gap`]s.
    Gaps,
    /// For an async call, a [`super::AwaitRow`] for each nested frame that it waited at.
    Awaits,
}

impl Section {
    const ALL: [Self; 7] =
        [Self::Children, Self::Timeline, Self::Usage, Self::NativeStack, Self::TextStack, Self::Gaps, Self::Awaits];

    /// The word that starts such a section, if `words` more follow.
    pub(crate) fn head(self, words: usize) -> u64 {
        self as u64 | (words as u64) << 8
    }
}

/// The sections in an explanation's words, up to the first that is malformed.
pub fn sections(mut words: &[u64]) -> impl Iterator<Item = (Section, &[u64])> {
    core::iter::from_fn(move || {
        let head = *words.split_off_first()?;
        let section = *Section::ALL.get(head as u8 as usize)?;
        let body = words.split_off(..(head >> 8) as usize)?;
        Some((section, body))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_that_runs_past_the_end_is_left_out() {
        let words = [Section::Timeline.head(1), 7, Section::Usage.head(2), 8];
        assert_eq!(sections(&words).collect::<Vec<_>>(), [(Section::Timeline, &[7][..])]);
    }
}
