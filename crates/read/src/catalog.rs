//! What the reader must be told about hooked functions, whose names are not in the recorder.

use slowcall_profile::{Function, StackFrame};
use slowcall_record::{Offset, Recorder};

use crate::description::Description;

/// Knows the hooked functions of a recording.
pub trait Catalog {
    /// Every hooked function, called or not.
    fn functions(&self) -> Vec<Hooked>;

    /// The functions among the records that an agent has added and labelled itself.
    fn labelled_functions(&self, _recorder: &Recorder) -> Vec<Hooked> {
        Vec::new()
    }

    /// Puts a hooked call into words. Empty if nothing describes it.
    fn describe(&self, description: &Description) -> String;

    /// A group's key as text, and as a number if it is one bucketed number. `flags` are those of one of its calls.
    fn key(&self, _flags: u32, _notes: &[u64]) -> (String, Option<u64>) {
        (String::new(), None)
    }

    /// What a span's step at the mark with this number is called.
    fn step_name(&self, _mark: u16) -> String {
        String::new()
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
