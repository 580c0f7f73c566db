//! Frames that end with a scope.

use std::rc::Rc;
use std::thread;

use slowcall_record::Ticket;
use slowcall_record::host::endings;

use super::seat::{End, Seat, Words};

/// An open frame, which ends when this is dropped. It can't be sent to another thread or held across an `await`: use
/// [`Frame::future`](crate::Frame::future) for that.
///
/// If it is dropped while a frame inside it is still open, that one goes on, and this one is counted as untimed.
#[must_use = "the frame ends when its guard is dropped"]
pub struct Guard {
    pub(super) open: Option<(Rc<Seat>, Ticket)>,
    /// A frame that begins in a destructor during a panic is not left by that panic.
    pub(super) began_in_panic: bool,
}

impl Guard {
    pub(super) const INERT: Self = Self { open: None, began_in_panic: false };

    /// Gives the call a description, which is worded at its end and only if it is among the worst.
    ///
    /// ```
    /// let frames = slowcall::FrameProfiler::new(64);
    /// let path = "orders.csv";
    /// drop(frames.frame("import").describe(|| format!("path={path}")));
    /// assert_eq!(frames.snapshot().functions[0].worst[0].description, "path=orders.csv");
    /// ```
    #[inline(always)]
    pub fn describe<F: FnOnce() -> String>(self, describe: F) -> Described<F> {
        Described { guard: self, describe: Some(describe) }
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn finish(mut self, is_unwound: bool, describe: impl FnOnce() -> Words) {
        self.end(End::of_kind(endings::WHOLE, is_unwound), describe);
    }

    #[inline(always)]
    pub(super) fn end(&mut self, end: End, describe: impl FnOnce() -> Words) -> u64 {
        self.open.take().map_or(0, |(seat, ticket)| seat.leave(ticket, end, describe))
    }

    #[inline(always)]
    fn end_of_scope(&mut self, describe: impl FnOnce() -> Words) {
        if !cfg!(feature = "off") && self.open.is_some() {
            self.end(End::of_kind(endings::WHOLE, thread::panicking() && !self.began_in_panic), describe);
        }
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        self.end_of_scope(Words::default);
    }
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Guard").field("is_recording", &self.open.is_some()).finish()
    }
}

/// A [`Guard`] with a description.
#[must_use = "the frame ends when its guard is dropped"]
#[derive(Debug)]
pub struct Described<F: FnOnce() -> String> {
    guard: Guard,
    describe: Option<F>,
}

impl<F: FnOnce() -> String> Drop for Described<F> {
    #[inline(always)]
    fn drop(&mut self) {
        let describe = &mut self.describe;
        self.guard.end_of_scope(|| Words::describing(describe.take()));
    }
}

impl Words {
    pub(super) fn describing(describe: Option<impl FnOnce() -> String>) -> Self {
        Self { description: describe.map(|describe| describe()).unwrap_or_default(), stack: String::new() }
    }
}
