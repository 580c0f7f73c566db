//! Spans of the `tracing` crate as frames.

use std::cell::RefCell;
use std::fmt::{self, Write};

use tracing_core::Subscriber;
use tracing_core::field::Field;
use tracing_core::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::async_call::{AsyncCall, Position};
use super::awaits::{Ending, Label};
use super::{CallText, Frame, FrameProfiler, Guard, global};

/// A span that this thread is in, with its frame and the poll that it was entered from.
type Entry = (FrameProfiler, Id, (Guard, Position));

thread_local! {
    static ENTERED: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// Makes each span a call of the frame with its name, described by its fields.
///
/// A call lasts from the span's first entry until it closes, and each entry counts as a poll.
///
/// ```
/// use tracing_subscriber::layer::SubscriberExt;
///
/// let frames = slowcall::FrameProfiler::new(64);
/// let subscriber = tracing_subscriber::registry().with(slowcall::FrameLayer::new(frames.clone()));
/// tracing::subscriber::with_default(subscriber, || tracing::info_span!("query", id = 7).in_scope(|| ()));
/// assert_eq!(frames.snapshot().functions[0].worst[0].description, "id=7");
/// ```
#[derive(Clone, Debug)]
pub struct FrameLayer(FrameProfiler);

impl FrameLayer {
    /// A layer that records in this profiler.
    pub fn new(profiler: FrameProfiler) -> Self {
        Self(profiler)
    }
}

/// A layer that records in the [`global`] profiler.
impl Default for FrameLayer {
    fn default() -> Self {
        Self(global().clone())
    }
}

struct Call {
    profiler: FrameProfiler,
    frame: Frame,
    label: Label,
    fields: String,
    polls: AsyncCall,
    is_unwound: bool,
}

impl tracing_core::field::Visit for Call {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = write!(self.fields, "{}{field}={value:?}", if self.fields.is_empty() { "" } else { " " });
    }
}

/// A span's calls, one for each layer.
struct Calls(Vec<Call>);

impl FrameLayer {
    fn with_call<S>(&self, id: &Id, context: &Context<S>, work: impl FnOnce(&mut Call))
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        if let Some(span) = context.span(id)
            && let Some(Calls(calls)) = span.extensions_mut().get_mut()
            && let Some(call) = calls.iter_mut().find(|call| call.profiler == self.0)
        {
            work(call);
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for FrameLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id).filter(|_| self.0.is_enabled()) else { return };
        let name = attributes.metadata().name();
        let mut call = Call {
            profiler: self.0.clone(),
            frame: Frame::new(name),
            label: Label::Span(name),
            fields: String::new(),
            polls: AsyncCall::default(),
            is_unwound: false,
        };
        attributes.record(&mut call);
        let mut extensions = span.extensions_mut();
        let Calls(mut calls) = extensions.remove().unwrap_or(Calls(Vec::new()));
        calls.push(call);
        extensions.insert(Calls(calls));
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        self.with_call(id, &context, |call| values.record(call));
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        self.with_call(id, &context, |call| {
            let guard = call.polls.resume(&self.0, &call.frame);
            let _ = ENTERED
                .try_with(|entered| entered.borrow_mut().push((self.0.clone(), id.clone(), (guard, call.polls.outer))));
        });
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        let take = |entered: &RefCell<Vec<Entry>>| {
            let index =
                entered.borrow().iter().rposition(|(profiler, entered, _)| entered == id && *profiler == self.0)?;
            Some(entered.borrow_mut().remove(index).2)
        };
        if let Ok(Some((guard, outer))) = ENTERED.try_with(take) {
            self.with_call(id, &context, |call| {
                call.is_unwound = std::thread::panicking();
                call.polls.outer = outer;
                call.polls.pause(guard);
            });
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        self.with_call(&id, &context, |Call { frame, label, fields, polls, is_unwound, .. }| {
            polls.finish_idle(&self.0, frame, (*label, Ending::Closed), *is_unwound, || {
                CallText::describing(Some(|| std::mem::take(fields)))
            });
        });
    }
}
