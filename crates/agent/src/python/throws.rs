//! Follows an exception that is thrown past chosen generators and coroutines.
//!
//! `throw` goes straight to the innermost of a chain of `await` or `yield from`. The others are linked in as its
//! callers, but do not run unless it ends. If it catches the exception and yields, they get no event at all. So their
//! steps begin with the throw, and end with that yield.

use super::api::Api;
use super::calls::{self, Stop};
use super::frames::Frame;
use super::holes::Subject;
use super::session::Session;
use super::suspended::{State, SteppedCall};

/// The frames that wait for `frame`, innermost first.
fn awaiters(api: &Api, mut frame: Frame, caller: Option<Frame>) -> impl Iterator<Item = Frame> {
    let callers = core::iter::successors(caller, |caller| caller.caller(api));
    let callers = callers.filter(|caller| caller.code(api).is_some());
    callers.take_while(move |&caller| caller.delegates_to(api, core::mem::replace(&mut frame, caller)))
}

fn call_of(session: &Session, frame: Frame) -> Option<(Subject<'_>, &SteppedCall)> {
    let code = frame.code(&session.api)?;
    let timing = session.entry(code)?.timing().filter(|timing| timing.is_chosen())?;
    Some((Subject { session, frame, code, timing }, session.stepped.find(frame)?))
}

/// A throw reaches `frame`. Says whether any call now depends on hearing it [`stop`]. An exception may be pending.
#[inline(never)]
pub fn reach(session: &Session, frame: Frame, caller: Option<Frame>, is_cancelled: bool) -> bool {
    let mut is_followed = false;
    let mut next = frame;
    for (subject, call) in awaiters(&session.api, frame, caller).filter_map(|awaiter| call_of(session, awaiter)) {
        match call.state.get() {
            State::Suspended => call.inner.set(core::mem::replace(&mut next, subject.frame)),
            State::Delegating(runner) if runner == frame => {}
            _ => break,
        }
        is_followed = true;
    }
    // Records open from the outside in.
    while next != frame
        && let Some((subject, call)) = call_of(session, next)
    {
        next = call.inner.get();
        calls::resume(&subject, is_cancelled);
        call.state.set(State::Delegating(frame));
    }
    is_followed
}

/// A frame stops, after its own step has ended. Unless it yields, the throw goes on to the frame that awaits it.
#[inline(never)]
pub fn stop(session: &Session, frame: Frame, caller: Option<Frame>, stop: Stop) {
    let mut awaiters = awaiters(&session.api, frame, caller).peekable();
    let Some(&nearest) = awaiters.peek() else { return };
    let calls = awaiters.filter_map(|awaiter| call_of(session, awaiter));
    for (subject, call) in calls.take_while(|(_, call)| call.state.get() == State::Delegating(frame)) {
        match stop {
            Stop::Yielded(_) => calls::stop_step(&subject, frame, stop),
            _ => call.state.set(State::Delegating(nearest)),
        }
    }
}
