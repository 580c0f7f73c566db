//! A frame's name, looked up once.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};

use slowcall_record::Offset;

use super::store::Store;
use super::{Guard, Profiled, global, shared};

/// The name of a frame, which remembers where its figures are. Keep one in a `static` for a hot frame.
///
/// ```
/// static PARSE: slowcall::Frame = slowcall::Frame::new("parse");
///
/// let guard = PARSE.enter();
/// assert_eq!(slowcall::global().depth(), 1);
/// drop(guard);
/// ```
#[derive(Debug)]
pub struct Frame {
    name: Name,
    /// The number of the store that it was last used in, and its record there.
    known: AtomicU64,
    /// The same, for the agent.
    pub(super) known_to_host: AtomicU64,
}

#[derive(Debug)]
enum Name {
    Text(&'static str),
    Bytes(Vec<u8>),
    /// Gives the path of an item inside the function.
    Function(fn() -> &'static str),
}

impl Frame {
    /// A frame of this name.
    pub const fn new(name: &'static str) -> Self {
        Self::with(Name::Text(name))
    }

    /// A frame whose name is known only at run time. It need not be UTF-8.
    pub fn named(name: impl Into<Vec<u8>>) -> Self {
        Self::with(Name::Bytes(name.into()))
    }

    #[doc(hidden)]
    pub const fn of_function(item_inside: fn() -> &'static str) -> Self {
        Self::with(Name::Function(item_inside))
    }

    const fn with(name: Name) -> Self {
        Self { name, known: AtomicU64::new(0), known_to_host: AtomicU64::new(0) }
    }

    /// Enters it in the [`global`] profiler.
    #[inline(always)]
    pub fn enter(&self) -> Guard {
        Guard::open(shared::global_mode(), self, global)
    }

    /// Makes a future one call of it in the [`global`] profiler.
    pub fn future<F: Future>(&'static self, future: F) -> Profiled<F> {
        Profiled::new(None, self, future)
    }

    pub(super) fn name(&self) -> Cow<'_, [u8]> {
        match &self.name {
            Name::Text(text) => text.as_bytes().into(),
            Name::Bytes(bytes) => bytes.into(),
            Name::Function(item_inside) => function_name(item_inside()).into_bytes().into(),
        }
    }

    #[inline(always)]
    pub(super) fn record_in(&self, store: &Store) -> Option<Offset> {
        self.known_record(store.number).or_else(|| self.look_up(store))
    }

    #[inline(always)]
    pub(super) fn known_record(&self, store: u32) -> Option<Offset> {
        let known = self.known.load(Ordering::Acquire);
        ((known >> 32) as u32 == store).then_some(known as Offset)
    }

    #[cold]
    fn look_up(&self, store: &Store) -> Option<Offset> {
        let record = store.recorder.frame_for(&self.name())?;
        self.known.store(u64::from(store.number) << 32 | u64::from(record), Ordering::Release);
        Some(record)
    }
}

/// A frame's name, in either form.
#[derive(Clone, Copy)]
pub(super) enum Named<'a> {
    Frame(&'a Frame),
    Bytes(&'a [u8]),
}

impl Named<'_> {
    #[inline(always)]
    pub fn record_in(self, store: &Store) -> Option<Offset> {
        match self {
            Self::Frame(frame) => frame.record_in(store),
            Self::Bytes(name) => store.recorder.frame_for(name),
        }
    }
}

/// From `<shop::Store<_> as shop::Handler>::handle::{{closure}}::__SLOWCALL_FRAME::marker` to `shop::Store::handle`,
/// which is what the command line calls it.
fn function_name(path: &str) -> String {
    let path = path.split("::__SLOWCALL_FRAME").next().unwrap_or(path).trim_end_matches("::{{closure}}");
    let mut name = String::new();
    let mut depth = 0usize;
    let qualified = path
        .strip_prefix('<')
        .and_then(|rest| Some([rest.split_once(" as ")?.0, "::", rest.rsplit_once(">::")?.1].concat()));
    for character in qualified.as_deref().unwrap_or(path).chars() {
        match character {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if depth == 0 => name.push(character),
            _ => {}
        }
    }
    name
}
