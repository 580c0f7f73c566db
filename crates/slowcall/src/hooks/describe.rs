//! The ways of describing a profiled call.

use std::sync::Arc;

use slowcall_control::{Custom, Wording};
use slowcall_protocol::Invocation;
use slowcall_template::{Captured, Template};

use super::callback::{Faults, WriterGuard};
use super::{Entry, Error, Return};

const LONGEST_TEXT: usize = 1024;
const LARGEST_COPY: usize = 256;

type Note = Arc<dyn Fn(&mut Invocation) -> bool + Send + Sync>;

/// How to describe a function's calls. The default gives no description.
///
/// Callbacks run inside the hook, as a [`Listener`](super::Listener)'s do. Text is cut at 1,024 bytes.
#[derive(Clone, Default)]
pub struct Describe {
    template: Option<slowcall_control::Describe>,
    wording: Option<Wording>,
    notes: [Option<Note>; 2],
}

/// A call that has turned out to be among the worst.
#[derive(Debug)]
#[non_exhaustive]
pub struct WorstCall<'a> {
    /// What it cost, in its sampler's unit. For [`WallClock`](super::samplers::WallClock), roughly in nanoseconds.
    pub cost: u64,
    /// Its return, unless it was left by an exception or `longjmp`.
    pub returned: Option<&'a Return>,
}

/// What a template's hole captured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A null or bad pointer was in the way, or the call never returned.
    Missing,
    /// An integer, a boolean or an address.
    Integer(i128),
    /// A floating-point number.
    Float(f64),
    /// A string or bytes, which may have been cut.
    Bytes(Vec<u8>),
}

impl Describe {
    /// By a template as on the command line, such as `id={arg0:i64} key={arg1:str}`, read at entry.
    pub fn template(template: &str) -> Result<Self, Error> {
        Self::parse(template, false)
    }

    /// The same, with memory read only when a worst call returns.
    pub fn template_after(template: &str) -> Result<Self, Error> {
        Self::parse(template, true)
    }

    fn parse(text: &str, after: bool) -> Result<Self, Error> {
        let template = text.parse().map_err(|error| Error::Syntax(format!("{error}")))?;
        Ok(Self { template: Some(slowcall_control::Describe { template, after }), ..Self::default() })
    }

    /// By a function of what a template's holes captured at entry. It runs when a report is made, never in the hook.
    pub fn values(template: &str, word: impl Fn(&[Value]) -> String + Send + Sync + 'static) -> Result<Self, Error> {
        let describe = Self::template(template)?;
        let wording: Wording = Arc::new(move |template: &Template, captured: &[Captured]| {
            let value = |(index, captured): (usize, &Captured)| match (captured, template.number(index, captured)) {
                (Captured::Text { bytes, .. }, _) => Value::Bytes(bytes.clone()),
                (_, Some(Ok(integer))) => Value::Integer(integer),
                (_, Some(Err(float))) => Value::Float(float),
                _ => Value::Missing,
            };
            word(&captured.iter().enumerate().map(value).collect::<Vec<_>>())
        });
        Ok(Self { wording: Some(wording), ..describe })
    }

    /// By a callback at the entry of every call. Its time is not part of the call's.
    pub fn at_entry(describe: impl Fn(&Entry) -> String + Send + Sync + 'static) -> Self {
        let note: Note = Arc::new(move |invocation| {
            let text = describe(Entry::of(invocation));
            write_text(invocation, &text)
        });
        Self { notes: [Some(note), None], ..Self::default() }
    }

    /// In two steps, which is cheaper: `copy` takes a small value at every entry, and `word` runs only for a new worst
    /// call. The value has up to 256 bytes and is aligned to at most eight.
    pub fn two_step<T: Copy + 'static>(
        copy: impl Fn(&Entry) -> T + Send + Sync + 'static,
        word: impl Fn(T, &WorstCall) -> String + Send + Sync + 'static,
    ) -> Self {
        const { assert!(size_of::<T>() <= LARGEST_COPY && align_of::<T>() <= align_of::<u64>()) };
        let first: Note = Arc::new(move |invocation| {
            let (value, fits) = (copy(Entry::of(invocation)), size_of::<T>() <= invocation.room_len);
            if fits {
                // SAFETY: the room is aligned and large enough.
                unsafe { invocation.room.cast::<T>().write(value) };
            }
            invocation.answer = size_of::<T>() as u64;
            fits
        });
        let second: Note = Arc::new(move |invocation| {
            // SAFETY: the agent gives the note that `first` wrote for this call, and only if it succeeded.
            let (value, cost) = (unsafe { invocation.noted.cast::<T>().read() }, invocation.cost);
            let returned = (!invocation.registers.is_null()).then(|| &*Return::of(invocation));
            let text = word(value, &WorstCall { cost, returned });
            write_text(invocation, &text)
        });
        Self { notes: [Some(first), Some(second)], ..Self::default() }
    }

    /// Puts it in a function's settings, and gives the callbacks that those refer to.
    pub(super) fn apply(
        &self,
        custom: &mut Custom,
        faults: &Faults,
        ticks_per_microsecond: Option<u32>,
    ) -> Vec<WriterGuard> {
        let hold = |note: Note| {
            WriterGuard::new(faults, move |invocation| {
                invocation.cost = ticks_per_microsecond
                    .map_or(invocation.cost, |rate| (u128::from(invocation.cost) * 1000 / u128::from(rate)) as u64);
                note(invocation)
            })
        };
        let held = self.notes.clone().map(|note| note.map(hold));
        (custom.describe, custom.wording) = (self.template.clone(), self.wording.clone());
        custom.callbacks = held.each_ref().map(|held| held.as_ref().map_or(0, WriterGuard::address));
        held.into_iter().flatten().collect()
    }
}

fn write_text(invocation: &mut Invocation, text: &str) -> bool {
    let len = (0..=text.len().min(LONGEST_TEXT).min(invocation.room_len))
        .rfind(|&len| text.is_char_boundary(len))
        .unwrap_or(0);
    // SAFETY: the room has that many bytes, and only this thread writes it.
    unsafe { invocation.room.copy_from_nonoverlapping(text.as_ptr(), len) };
    invocation.answer = len as u64;
    true
}

impl std::fmt::Debug for Describe {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Describe").field("template", &self.template).finish_non_exhaustive()
    }
}
