//! Compiles templates into the agent's programs, and puts the notes that those take back into words.

use slowcall_protocol::recipe::{Op, Recipe, Sampler, Trail};
use slowcall_read::Description;
use slowcall_record::layout::ARGUMENTS;
use slowcall_record::layout::call_flags::{NOTED, SAMPLED, UNUSUAL};
use slowcall_record::notes::{self, Kind};
use slowcall_template::{Base, Captured, Read, Shape, Step, Template, Transform, Value};

use crate::image::Global;
use crate::{Describe, TextLimit, Wording};

/// How the calls at one entry are treated. It holds no address, so one number stands for it in every process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Method {
    pub describe: Option<Describe>,
    pub key: Option<Template>,
    /// Reads that would give a wrong value at this entry.
    pub unknown: Vec<Read>,
    pub sampler: (Sampler, u64),
    /// See [`crate::Custom::callbacks`].
    pub callbacks: [u64; 2],
    /// The index of what words its description, if the template does not.
    pub wording: Option<usize>,
    /// See [`crate::Spec::explore`].
    pub explore: u32,
    pub text_limit: TextLimit,
}

/// Where the reader finds what a read captured.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Nowhere,
    /// It is worked out from the argument registers, which every call keeps.
    Registers,
    Entry,
    Return,
}

type Code = Vec<[u64; 2]>;

impl Method {
    pub fn is_plain(&self) -> bool {
        self.describe.is_none()
            && self.key.is_none()
            && self.sampler.0 == Sampler::Wall
            && self.callbacks == [0; 2]
            && self.explore == 0
    }

    fn described_reads(&self) -> impl Iterator<Item = (&Read, Source)> {
        self.describe.iter().flat_map(move |Describe { template, after }| {
            template.reads().iter().map(move |read| {
                let reads_memory = reads_memory(read);
                let source = match read.value.base {
                    _ if self.unknown.contains(read) => Source::Nowhere,
                    _ if read.at_return() || (*after && reads_memory) => Source::Return,
                    Base::Arg(index) if !reads_memory && usize::from(index) < ARGUMENTS => Source::Registers,
                    _ => Source::Entry,
                };
                (read, source)
            })
        })
    }

    fn key_reads(&self) -> impl Iterator<Item = (&Read, Source)> {
        self.key.iter().flat_map(Template::reads).map(|read| match read {
            _ if self.unknown.contains(read) => (read, Source::Nowhere),
            _ => (read, if read.at_return() { Source::Return } else { Source::Entry }),
        })
    }

    /// The arguments that are read at return but are gone by then. They are the first of the entry notes.
    fn saved_bases(&self) -> Vec<&Base> {
        let late = self.described_reads().chain(self.key_reads()).filter(|&(_, source)| source == Source::Return);
        let is_gone = |base: &&Base| match base {
            Base::Arg(index) => usize::from(*index) >= ARGUMENTS,
            Base::FloatArg(_) => true,
            _ => false,
        };
        late.flat_map(|(read, _)| read.values()).map(|value| &value.base).filter(is_gone).collect()
    }

    /// Whether an open call can be described.
    pub fn gives_context(&self) -> bool {
        self.described_reads().any(|(_, source)| matches!(source, Source::Registers | Source::Entry))
    }

    /// Whether part of its description is put off until the call returns, and would otherwise be known at entry.
    pub fn gives_context_at_return(&self) -> bool {
        self.described_reads().any(|(read, source)| source == Source::Return && !read.at_return())
    }

    /// The flags of its calls.
    pub fn flags(&self) -> u32 {
        let takes_notes = self.described_reads().chain(self.key_reads()).any(|(_, source)| source == Source::Entry)
            || !self.saved_bases().is_empty()
            || self.callbacks[0] != 0
            || self.explore != 0;
        let flag = |flag: u32, is_set: bool| if is_set { flag } else { 0 };
        flag(NOTED, takes_notes)
            | flag(UNUSUAL, self.key.is_some())
            | flag(SAMPLED | UNUSUAL, self.sampler.0 != Sampler::Wall)
    }

    /// The names of the variables that it reads.
    pub fn globals(&self) -> impl Iterator<Item = &str> {
        let values = self.described_reads().chain(self.key_reads()).flat_map(|(read, _)| read.values());
        values.filter_map(|value| if let Base::GlobalAddress(name) = &value.base { Some(name.as_str()) } else { None })
    }

    /// The words of its recipe for one process.
    pub fn compile(&self, global: &dyn Fn(&str) -> Option<Global>) -> Vec<u64> {
        let saved = self.saved_bases();
        let program = |reads: &mut dyn Iterator<Item = (&Read, Source)>, wanted: Source, is_key: bool| {
            let saved = if wanted == Source::Return { &saved[..] } else { &[] };
            let mut compiler = Compiler { code: Code::new(), saved, global, text_limit: self.text_limit };
            reads.filter(|&(_, source)| source == wanted).for_each(|(read, _)| compiler.read(read, is_key));
            compiler.code
        };
        let mut entry = Compiler { code: Code::new(), saved: &[], global, text_limit: self.text_limit };
        saved.iter().for_each(|&base| entry.read(&Read::new(Value::new(base.clone()), Shape::Scalar), false));
        entry.code.extend(program(&mut self.described_reads(), Source::Entry, false));
        let [at_entry, at_end] =
            self.callbacks.map(|address| (address != 0).then_some([Op::NoteCallback as u64, address]));
        let mut worst = program(&mut self.described_reads(), Source::Return, false);
        entry.code.extend(at_entry);
        entry.code.extend((self.explore != 0).then_some([Op::Explore as u64, self.explore.into()]));
        worst.extend(at_end);
        let mut words = Vec::new();
        Recipe {
            sampler: self.sampler.0,
            sampler_argument: self.sampler.1,
            entry: &entry.code,
            entry_key: &program(&mut self.key_reads(), Source::Entry, true),
            return_key: &program(&mut self.key_reads(), Source::Return, true),
            worst: &worst,
        }
        .write(&mut words);
        words
    }

    pub fn describe(&self, description: &Description, wording: Option<&Wording>) -> String {
        match self.callbacks {
            _ if self.explore != 0 => return findings(&description.entry_notes),
            [0, 0] => {}
            [_, 0] => return description.text(),
            // What was noted at entry is only for the second callback to read.
            _ => return Description { entry_notes: Vec::new(), ..description.clone() }.text(),
        }
        let mut entry = captures(&description.entry_notes).skip(self.saved_bases().len());
        let mut late = captures(&description.return_notes);
        let captured = self.described_reads().map(|(read, source)| match (source, &read.value.base) {
            (Source::Registers, &Base::Arg(index)) => {
                let offset = |step: &Step| if let Step::Add(offset) = *step { offset } else { 0 };
                let argument = description.head.arguments[usize::from(index)];
                Captured::Scalar(read.value.steps.iter().map(offset).fold(argument, u64::wrapping_add_signed))
            }
            (Source::Entry, _) => entry.next().unwrap_or(Captured::Missing),
            (Source::Return, _) => late.next().unwrap_or(Captured::Missing),
            _ => Captured::Missing,
        });
        let captured: Vec<_> = captured.collect();
        if let (Some(wording), Some(describe)) = (wording, &self.describe) {
            return wording(&describe.template, &captured);
        }
        let text = self.describe.as_ref().map(|describe| describe.template.render(&captured)).unwrap_or_default();
        // A call that is open, or never returned, is better shown with no result than with an unknown one.
        text.strip_suffix(") = ?").map_or_else(|| text.clone(), |call| format!("{call})"))
    }

    /// A key as text, and as a number if it is one bucketed number.
    pub fn key(&self, notes: &[u64]) -> (String, Option<u64>) {
        let early = self.key_reads().filter(|&(_, source)| source == Source::Entry).count();
        let (mut entry, mut late) = (captures(notes), captures(notes).skip(early));
        let captured = self.key_reads().map(|(_, source)| match source {
            Source::Entry => entry.next(),
            Source::Return => late.next(),
            _ => None,
        });
        let captured: Vec<_> = captured.map(|captured| captured.unwrap_or(Captured::Missing)).collect();
        let Some(template) = &self.key else { return Default::default() };
        let number = match (template.reads(), &captured[..]) {
            ([read], &[Captured::Scalar(bits)]) if read.transform == Some(Transform::Pow2) => {
                Some(bits >> read.mask.trailing_zeros())
            }
            _ => None,
        };
        let text = template.render(&captured);
        let number = number.filter(|_| !text.contains("<0"));
        (text, number)
    }
}

pub(crate) fn reads_memory(read: &Read) -> bool {
    read.shape != Shape::Scalar || read.value.steps.iter().any(|step| matches!(step, Step::Load { .. }))
}

/// A line for each text that exploring found: the template that reaches it, a tab, and the text.
fn findings(notes: &[u64]) -> String {
    let line = |pair: &[Captured]| {
        let [Captured::Scalar(trail), Captured::Text { bytes, cut }] = pair else { return None };
        let mut steps = Trail(*trail).steps();
        let load = |value, word| if word == 0 { format!("[{value}]") } else { format!("[{value}+{}]", word * 8) };
        let value = format!("arg{}", steps.next()?);
        Some(format!("{{{}:str}}\t{}\n", steps.fold(value, load), slowcall_template::quote(bytes, *cut)))
    };
    captures(notes).collect::<Vec<_>>().chunks(2).filter_map(line).collect()
}

fn captures(words: &[u64]) -> impl Iterator<Item = Captured> {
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

struct Compiler<'a> {
    code: Code,
    saved: &'a [&'a Base],
    global: &'a dyn Fn(&str) -> Option<Global>,
    text_limit: TextLimit,
}

impl Compiler<'_> {
    fn emit(&mut self, op: Op, operand: u64) {
        self.code.push([op as u64, operand]);
    }

    fn read(&mut self, read: &Read, is_key: bool) {
        if let Some(length) = read.values().nth(1) {
            self.value(length);
            self.emit(Op::Length, 0);
        }
        self.value(&read.value);
        if read.shape != Shape::Scalar {
            if let Some(word) = self.text_limit.last_word {
                // The agent looks for the word in the transformed text.
                let word = read.text_key(&word).into_iter().rev().fold(0, |word, byte| word << 8 | u64::from(byte));
                self.emit(Op::CutAfter, word);
            }
            let folds = read.transform == Some(Transform::Digits);
            return self
                .emit(if folds { Op::NoteTextWithoutDigits } else { Op::NoteText }, self.text_limit.bytes as u64);
        }
        if is_key {
            self.emit(Op::Mask, read.mask);
            if read.transform == Some(Transform::Pow2) {
                self.emit(Op::HighestBit, 0);
            }
        }
        self.emit(Op::NoteScalar, 0);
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
                    self.emit(Op::Constant, global.address);
                }
                None => self.emit(Op::Missing, 0),
            },
        }
        for &step in &value.steps {
            match step {
                Step::Add(offset) => {
                    safe = safe.start - i128::from(offset)..safe.end - i128::from(offset);
                    self.emit(Op::Add, offset.cast_unsigned());
                }
                Step::Load { bytes } => {
                    let is_safe = safe.start <= 0 && i128::from(bytes) <= safe.end;
                    safe = 0..0;
                    self.emit(if is_safe { Op::LoadGlobal } else { Op::Load }, bytes.into());
                }
            }
        }
    }
}
