//! What the reader must be told about hooked functions, whose names are not in the recorder.

use slowcall_profile::{Function, StackFrame};
use slowcall_record::Offset;
use slowcall_record::notes::{self, DescriptionHead, Kind};

/// Knows the hooked functions of a recording.
pub trait Catalog {
    /// Every hooked function, called or not.
    fn functions(&self) -> Vec<Hooked>;

    /// Puts a hooked call into words. Empty if nothing describes it.
    fn describe(&self, description: &Description) -> String;

    /// A group's key as text, and as a number if it is one bucketed number. `flags` are those of one of its calls.
    fn key(&self, _flags: u32, _notes: &[u64]) -> (String, Option<u64>) {
        (String::new(), None)
    }

    /// The callers on a copied stack, innermost first.
    fn callers(&self, _stack: &NativeStack) -> Vec<StackFrame> {
        Vec::new()
    }
}

/// The catalog of a recording that has no hooks.
#[derive(Clone, Copy, Debug)]
pub struct FramesOnly;

impl Catalog for FramesOnly {
    fn functions(&self) -> Vec<Hooked> {
        Vec::new()
    }

    fn describe(&self, _: &Description) -> String {
        String::new()
    }
}

/// A hooked function.
#[derive(Clone, Debug)]
pub struct Hooked {
    /// Its record.
    pub offset: Offset,
    /// Its names, sampler and unit, with no figures yet.
    pub function: Function,
    /// How its costs were recorded.
    pub scale: Scale,
}

/// How recorded costs relate to their function's unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// They are the clock's ticks, to be shown as nanoseconds.
    Wall,
    /// A sampler gave them in the unit.
    Sampled,
    /// A sampler gave nanoseconds, to be shown as the clock's ticks.
    SampledAsTicks,
}

/// The raw values that were kept of one call.
#[derive(Clone, Debug)]
pub struct Description {
    /// Its function, flags and argument registers.
    pub head: DescriptionHead,
    /// The notes taken at entry.
    pub entry_notes: Vec<u64>,
    /// The notes taken at return.
    pub return_notes: Vec<u64>,
}

impl Description {
    /// The descriptions in a run of words.
    pub(crate) fn split(mut words: &[u64]) -> Vec<Self> {
        let next = || {
            let head = DescriptionHead::from_words(words.split_off(..DescriptionHead::WORDS)?.try_into().ok()?);
            let entry_notes = words.split_off(..head.entry_words as usize)?.to_vec();
            Some(Self { head, entry_notes, return_notes: words.split_off(..head.return_words as usize)?.to_vec() })
        };
        std::iter::from_fn(next).collect()
    }

    /// Its last note as text, for a description that the program worded itself.
    pub fn text(&self) -> String {
        let all = [&self.entry_notes, &self.return_notes].into_iter();
        match all.flat_map(|words| notes::split(words, |&word| word)).last() {
            Some((kind @ (Kind::Text | Kind::CutText), len, words)) => {
                let text = String::from_utf8_lossy(&Self::bytes(words, len)).into_owned();
                if kind == Kind::Text { text } else { format!("{}...", text.trim_end_matches('\u{fffd}')) }
            }
            _ => String::new(),
        }
    }

    /// The first `len` bytes of a text's words.
    pub fn bytes(words: &[u64], len: usize) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).take(len).collect()
    }
}

/// A copy of the stack as a worst call's caller had it.
#[derive(Clone, Copy, Debug)]
pub struct NativeStack<'a> {
    /// Tells which modules were loaded where.
    pub image: u64,
    /// Where the call returned to.
    pub return_address: u64,
    /// The address of the first word.
    pub stack_pointer: u64,
    /// The frame pointer, if it is known.
    pub frame_pointer: Option<u64>,
    /// The stack, upwards.
    pub words: &'a [u64],
}
