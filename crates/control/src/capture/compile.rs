//! Compiles a capture into the programs of a recipe, by which the agent takes its notes.

use slowcall_protocol::recipe::{Op, Recipe};
use slowcall_template::{Base, LibcxxLayout, Read, Shape, Step, Transform, Value};

use super::reads::{Capture, Source};
use crate::modules::Global;
use crate::spec::{Describer, TextLimit};

impl Capture {
    /// The words of its recipe for a process whose variables `global` looks up.
    pub fn compile(&self, global: &dyn Fn(&str) -> Option<Global>) -> Vec<u64> {
        let saved = self.saved_bases();
        let program = |saved| Compiler { code: Vec::new(), saved, global, text_limit: self.text_limit };
        let mut entry = program(&[]);
        let mut entry_key = program(&[]);
        let mut return_key = program(&saved);
        let mut worst = program(&saved);
        for &base in &saved {
            entry.note(&Read::new(Value::new(base.clone()), Shape::Scalar));
        }
        for (read, source) in self.described_reads() {
            match source {
                Source::EntryNotes => entry.note(read),
                Source::ReturnNotes => worst.note(read),
                Source::Registers | Source::Nowhere => {}
            }
        }
        for (read, source) in self.key_reads() {
            match source {
                Source::EntryNotes => entry_key.note_key(read),
                Source::ReturnNotes => return_key.note_key(read),
                Source::Registers | Source::Nowhere => {}
            }
        }
        match self.describer {
            Describer::AtEntry(callback) => entry.emit(Op::NoteCallback, callback),
            Describer::TwoStep { copy, format } => {
                entry.emit(Op::NoteCallback, copy);
                worst.emit(Op::NoteCallback, format);
            }
            Describer::Explore(calls) => entry.emit(Op::Explore, calls.into()),
            _ => {}
        }
        let recipe = Recipe {
            sampler: self.sampler,
            sampler_argument: self.sampler_argument,
            entry: &entry.code,
            entry_key: &entry_key.code,
            return_key: &return_key.code,
            worst: &worst.code,
        };
        let mut words = Vec::new();
        recipe.write(&mut words);
        words
    }
}

/// A program that takes one note for each of `reads`, and a missing one for each `None`.
pub(super) fn program<'a>(
    reads: impl IntoIterator<Item = Option<&'a Read>>,
    is_key: bool,
    global: &dyn Fn(&str) -> Option<Global>,
    text_limit: TextLimit,
) -> Vec<[u64; 2]> {
    let mut compiler = Compiler { code: Vec::new(), saved: &[], global, text_limit };
    for read in reads {
        match read {
            Some(read) if is_key => compiler.note_key(read),
            Some(read) => compiler.note(read),
            None => {
                compiler.emit(Op::Missing, 0);
                compiler.emit(Op::NoteScalar, 0);
            }
        }
    }
    compiler.code
}

/// Builds one program.
struct Compiler<'a> {
    code: Vec<[u64; 2]>,
    /// The bases that the program takes from the entry notes, in the order of those notes.
    saved: &'a [&'a Base],
    global: &'a dyn Fn(&str) -> Option<Global>,
    text_limit: TextLimit,
}

impl Compiler<'_> {
    fn emit(&mut self, op: Op, operand: u64) {
        self.code.push([op as u64, operand]);
    }

    /// Notes a read in such a form that calls of one group have the same notes.
    fn note_key(&mut self, read: &Read) {
        if read.shape != Shape::Scalar {
            return self.note(read);
        }
        self.value(&read.value);
        self.emit(Op::Mask, read.mask);
        if read.transform == Some(Transform::Pow2) {
            self.emit(Op::HighestBit, 0);
        }
        self.emit(Op::NoteScalar, 0);
    }

    fn note(&mut self, read: &Read) {
        if let Some(length) = read.values().nth(1) {
            self.value(length);
            self.emit(Op::Length, 0);
        }
        self.value(&read.value);
        if read.shape == Shape::Scalar {
            return self.emit(Op::NoteScalar, 0);
        }
        if let Some(word) = self.text_limit.last_word {
            // The agent looks for the word in the transformed text.
            let word = read.text_key(&word).into_iter().rev().fold(0, |word, byte| word << 8 | u64::from(byte));
            self.emit(Op::CutAfter, word);
        }
        let op = if read.transform == Some(Transform::Digits) { Op::NoteTextWithoutDigits } else { Op::NoteText };
        self.emit(op, self.text_limit.bytes as u64);
    }

    fn value(&mut self, value: &Value) {
        // The offsets from the current value at which bytes are certain to be readable.
        let mut safe = 0..0;
        match (&value.base, self.saved.iter().position(|&saved| *saved == value.base)) {
            (_, Some(note)) => self.emit(Op::Noted, note as u64),
            (&Base::Arg(index), _) => self.emit(Op::Argument, index.into()),
            (&Base::FloatArg(index), _) => self.emit(Op::FloatArgument, index.into()),
            (Base::Return, _) => self.emit(Op::Result, 0),
            (Base::FloatReturn, _) => self.emit(Op::FloatResult, 0),
            (Base::Errno, _) => self.emit(Op::Errno, 0),
            (&Base::Constant(number), _) => self.emit(Op::Constant, number),
            (Base::GlobalAddress(name), _) => match (self.global)(name) {
                Some(global) => {
                    safe = 0..i128::from(global.safe_bytes);
                    self.emit(Op::Constant, global.address.0);
                }
                None => self.emit(Op::Missing, 0),
            },
        }
        for &step in &value.steps {
            let (op, operand) = match step {
                Step::Add(offset) => (Op::Add, offset.cast_unsigned()),
                Step::Load { bytes } if safe.start <= 0 && i128::from(bytes) <= safe.end => {
                    (Op::LoadGlobal, bytes.into())
                }
                Step::Load { bytes } => (Op::Load, bytes.into()),
                Step::LibcxxCharacters(layout) => (Op::LibcxxCharacters, (layout == LibcxxLayout::Alternate).into()),
                Step::LibcxxLength(layout) => (Op::LibcxxLength, (layout == LibcxxLayout::Alternate).into()),
                Step::CountBetween { item_size } => (Op::CountBetween, item_size),
            };
            self.emit(op, operand);
            safe = match step {
                Step::Add(offset) => safe.start - i128::from(offset)..safe.end - i128::from(offset),
                _ => 0..0,
            };
        }
    }
}
