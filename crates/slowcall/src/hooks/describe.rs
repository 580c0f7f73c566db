//! The ways of describing a profiled call.

use std::sync::Arc;

use slowcall_control::{Describer, Formatter};
use slowcall_protocol::Invocation;
use slowcall_template::{Captured, Template};

use super::callback::{BoxedCallback, Faults};
use super::{Entry, Error, Return};

const LONGEST_TEXT: usize = 1024;
const LARGEST_COPY: usize = 256;

/// Writes a note into the invocation's room, and says whether it did.
type NoteTaker = Arc<dyn Fn(&mut Invocation) -> bool + Send + Sync>;

/// How to describe a function's calls. The default gives no description.
///
/// Callbacks run inside the hook, as a [`Listener`](super::Listener)'s do. Text is cut at 1,024 bytes.
#[derive(Clone, Default)]
pub struct Describe(Way);

#[derive(Clone)]
enum Way {
    /// The agent needs no callback.
    ByAgent(Describer),
    AtEntry(NoteTaker),
    TwoStep {
        copy: NoteTaker,
        format: NoteTaker,
    },
}

impl Default for Way {
    fn default() -> Self {
        Self::ByAgent(Describer::Nothing)
    }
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
        Ok(Self::by_template(slowcall_control::Describe { template: parse(template)?, after: false }))
    }

    /// The same, with memory read only when a worst call returns.
    pub fn template_after(template: &str) -> Result<Self, Error> {
        Ok(Self::by_template(slowcall_control::Describe { template: parse(template)?, after: true }))
    }

    fn by_template(describe: slowcall_control::Describe) -> Self {
        Self(Way::ByAgent(Describer::Template(describe)))
    }

    /// By a function of what a template's holes captured at entry. It runs when a report is made, never in the hook.
    pub fn values(template: &str, word: impl Fn(&[Value]) -> String + Send + Sync + 'static) -> Result<Self, Error> {
        let formatter = Formatter::new(move |template, captured| word(&values_of(template, captured)));
        Ok(Self(Way::ByAgent(Describer::Formatted(parse(template)?, formatter))))
    }

    /// By a callback at the entry of every call. Its time is not part of the call's.
    pub fn at_entry(describe: impl Fn(&Entry) -> String + Send + Sync + 'static) -> Self {
        Self(Way::AtEntry(Arc::new(move |invocation| {
            let text = describe(Entry::of(invocation));
            write_text(invocation, &text)
        })))
    }

    /// In two steps, which is cheaper: `copy` takes a small value at every entry, and `word` runs only for a new worst
    /// call. The value has up to 256 bytes and is aligned to at most eight.
    pub fn two_step<T: Copy + 'static>(
        copy: impl Fn(&Entry) -> T + Send + Sync + 'static,
        word: impl Fn(T, &WorstCall) -> String + Send + Sync + 'static,
    ) -> Self {
        const { assert!(size_of::<T>() <= LARGEST_COPY && align_of::<T>() <= align_of::<u64>()) };
        let copy: NoteTaker = Arc::new(move |invocation| {
            let value = copy(Entry::of(invocation));
            let fits = size_of::<T>() <= invocation.room_len;
            if fits {
                // SAFETY: the room is aligned and large enough.
                unsafe { invocation.room.cast::<T>().write(value) };
            }
            invocation.answer = size_of::<T>() as u64;
            fits
        });
        let format: NoteTaker = Arc::new(move |invocation| {
            // SAFETY: the agent gives the note that `copy` wrote for this call, and only if it succeeded.
            let value = unsafe { invocation.noted.cast::<T>().read() };
            let cost = invocation.cost;
            let returned = (!invocation.registers.is_null()).then(|| &*Return::of(invocation));
            let text = word(value, &WorstCall { cost, returned });
            write_text(invocation, &text)
        });
        Self(Way::TwoStep { copy, format })
    }

    /// The form that the agent takes. The callbacks that it refers to are added to `callbacks`.
    ///
    /// `ticks_per_microsecond` is the clock's rate, if the costs of calls are that clock's ticks.
    pub(super) fn describer(
        &self,
        callbacks: &mut Vec<BoxedCallback>,
        faults: &Faults,
        ticks_per_microsecond: Option<u32>,
    ) -> Describer {
        let mut address_of = |take_note: &NoteTaker| {
            let take_note = Arc::clone(take_note);
            let callback = BoxedCallback::new(faults, move |invocation| {
                if let Some(rate) = ticks_per_microsecond {
                    invocation.cost = (u128::from(invocation.cost) * 1000 / u128::from(rate)) as u64;
                }
                take_note(invocation)
            });
            let address = callback.address();
            callbacks.push(callback);
            address
        };
        match &self.0 {
            Way::ByAgent(describer) => describer.clone(),
            Way::AtEntry(describe) => Describer::AtEntry(address_of(describe)),
            Way::TwoStep { copy, format } => Describer::TwoStep { copy: address_of(copy), format: address_of(format) },
        }
    }
}

fn parse(template: &str) -> Result<Template, Error> {
    template.parse().map_err(|error| Error::Syntax(format!("{error}")))
}

fn values_of(template: &Template, captured: &[Captured]) -> Vec<Value> {
    let value = |(index, captured): (usize, &Captured)| match (captured, template.number(index, captured)) {
        (Captured::Text { bytes, .. }, _) => Value::Bytes(bytes.clone()),
        (_, Some(Ok(integer))) => Value::Integer(integer),
        (_, Some(Err(float))) => Value::Float(float),
        _ => Value::Missing,
    };
    captured.iter().enumerate().map(value).collect()
}

fn write_text(invocation: &mut Invocation, text: &str) -> bool {
    let len = text.floor_char_boundary(LONGEST_TEXT.min(invocation.room_len));
    // SAFETY: the room has that many bytes, and only this thread writes it.
    unsafe { invocation.room.copy_from_nonoverlapping(text.as_ptr(), len) };
    invocation.answer = len as u64;
    true
}

impl std::fmt::Debug for Describe {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("Describe");
        if let Way::ByAgent(describer) = &self.0 {
            fields.field("describer", describer);
        }
        fields.finish_non_exhaustive()
    }
}
