//! Our frame evaluator, which the interpreter calls with the GIL at the next Python call of any thread.
//!
//! There sessions begin and end. From 3.12 it then removes itself. On 3.11 it stays, and sees every call.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use slowcall_cpython::hooks::{RETURN_GENERATOR, YIELD_VALUE};
use slowcall_protocol::evaluator_section;
use slowcall_protocol::python::Problem;

use super::api::{Api, Object};
use super::calls::{self, Stop};
use super::choose::choose;
use super::codes::Timing;
use super::frames::{Code, Frame};
use super::holes::Subject;
use super::session::{Session, report};
use super::{monitoring, switch, throws};
use crate::state::thread::Thread;

const NO_ORDER: usize = 0;
const END: usize = 1;
/// The interpreter has been seen not running, so it may be a new one.
const CHECK: usize = 2;

/// What is to be done at the next call: one of the constants, or else the address of a session to begin.
static ORDER: AtomicUsize = AtomicUsize::new(NO_ORDER);
/// An order is being carried out. An audit hook can run Python code meanwhile.
static IS_CHANGING: AtomicBool = AtomicBool::new(false);
/// The session needs the evaluator to stay.
static IS_STAYING: AtomicBool = AtomicBool::new(false);
/// How many deep calls the evaluator has stood aside for.
static DEEP_CALLS: AtomicUsize = AtomicUsize::new(0);

/// Has the current session replaced by this one, or by none, once the evaluator is [summoned](summon).
pub fn order(session: Option<&'static Session>) {
    let earlier = ORDER.swap(session.map_or(END, |session| ptr::from_ref(session) as usize), SeqCst);
    if earlier > CHECK {
        // SAFETY: it never began, and the swap has taken it from the only place that had it.
        unsafe { Session::free(earlier as *const Session) };
    }
}

/// Puts the evaluator in place if it is needed, but never over another tool's. Any thread may do so at any time.
pub fn summon() {
    if !switch::is_running() {
        let _ = ORDER.compare_exchange(NO_ORDER, CHECK, SeqCst, SeqCst);
        return;
    }
    let order = ORDER.load(SeqCst);
    let is_staying = IS_STAYING.load(SeqCst);
    if order == NO_ORDER && !is_staying || DEEP_CALLS.load(SeqCst) != 0 {
        return;
    }
    let Some(pointer) = switch::pointer() else { return report(Problem::Refused) };
    match pointer.compare_exchange(0, own_address(), SeqCst, SeqCst) {
        Err(holder) if holder == own_address() => {}
        Err(_) if order > CHECK => report(Problem::EvaluatorHeld),
        _ if is_staying && order != CHECK => report(Problem::EvaluatorTaken),
        _ => {}
    }
}

fn own_address() -> usize {
    evaluate as *const () as usize
}

fn replace_evaluator(old: usize, new: usize) {
    let _ = switch::pointer().map(|pointer| pointer.compare_exchange(old, new, SeqCst, SeqCst));
}

#[inline(always)]
fn run(thread: usize, frame: Frame, is_thrown: c_int) -> Option<Object> {
    type Evaluator = extern "C" fn(usize, Frame, c_int) -> Option<Object>;
    // SAFETY: it is the interpreter's own evaluator, and gets what we were given.
    unsafe { core::mem::transmute::<usize, Evaluator>(switch::default_evaluator())(thread, frame, is_thrown) }
}

/// With `is_thrown`, an exception is pending.
#[unsafe(link_section = evaluator_section!())]
extern "C" fn evaluate(thread: usize, frame: Frame, is_thrown: c_int) -> Option<Object> {
    if is_thrown == 0 && (ORDER.load(Relaxed) != NO_ORDER || !IS_STAYING.load(Relaxed)) {
        carry_out_order();
    }
    let Some(session) = Session::current().filter(|_| IS_STAYING.load(Relaxed)) else {
        return run(thread, frame, is_thrown);
    };
    if is_deep() {
        return run_aside(session, thread, frame, is_thrown);
    }
    if frame.is_generators(&session.api) && is_reached_by_throw(session, frame, is_thrown != 0) {
        return run_for_awaiters(thread, frame, is_thrown);
    }
    let timing = frame.code(&session.api).and_then(|code| session.entry(code)?.timing());
    if timing.is_some_and(|timing| !timing.is_chosen()) {
        return run(thread, frame, is_thrown);
    }
    run_timed(thread, frame, is_thrown)
}

#[cold]
#[inline(never)]
fn carry_out_order() {
    if IS_CHANGING.swap(true, Relaxed) {
        return;
    }
    loop {
        if switch::is_running() {
            change_session(ORDER.swap(NO_ORDER, SeqCst));
        }
        if IS_STAYING.load(Relaxed) {
            break;
        }
        replace_evaluator(own_address(), 0);
        // An order that came meanwhile found the evaluator still in place.
        if ORDER.load(SeqCst) == NO_ORDER || !switch::is_running() {
            break;
        }
        replace_evaluator(0, own_address());
    }
    IS_CHANGING.store(false, Relaxed);
}

fn change_session(order: usize) {
    // SAFETY: an order that is no constant is the address of a session.
    let mut next = (order > CHECK).then(|| unsafe { &*(order as *const Session) });
    if let Some(session) = Session::current().filter(|_| order != NO_ORDER) {
        let is_lost = session.has_lost_interpreter();
        if order == CHECK && !is_lost {
            return;
        }
        if order == CHECK {
            next = session.renewed();
        }
        end(session, is_lost);
    }
    if let Some(session) = next
        && let Err(problem) = begin(session)
    {
        report(problem);
        end(session, false);
    }
}

fn begin(session: &'static Session) -> Result<(), Problem> {
    session.enter_interpreter().ok_or(Problem::Refused)?;
    Session::set_current(Some(session));
    match session.api.hooks.events {
        Some(events) => monitoring::start(session, events)?,
        None => IS_STAYING.store(true, SeqCst),
    }
    Ok(())
}

fn end(session: &'static Session, has_lost_interpreter: bool) {
    IS_STAYING.store(false, SeqCst);
    if !has_lost_interpreter {
        if let Some(events) = session.api.hooks.events {
            monitoring::stop(session, events);
        }
        session.leave_interpreter();
    }
    Session::set_current(None);
    // SAFETY: it is no longer current, and no thread keeps it while Python code runs.
    unsafe { Session::free(session) };
}

/// With an evaluator each Python call takes C stack, which it otherwise does not. So most of the stack is left alone.
#[inline(never)]
fn is_deep() -> bool {
    /// For a stack that has no limit.
    const MOST_STACK: usize = 256 << 20;
    let thread = Thread::current();
    let marker = 0u8;
    let here = &raw const marker as usize;
    let stack = thread.stack().range();
    if stack.end == 0 {
        learn_stack(thread, here);
    }
    stack.contains(&here) && stack.end - here > (stack.len() / 4).min(MOST_STACK)
}

#[cold]
fn learn_stack(thread: &'static Thread, here: usize) {
    drop(thread.lock_writers(here));
}

/// Runs a frame with the evaluator out of the way, so that the calls inside it take no more C stack.
#[cold]
#[inline(never)]
#[unsafe(link_section = evaluator_section!())]
fn run_aside(session: &Session, thread: usize, frame: Frame, is_thrown: c_int) -> Option<Object> {
    report(Problem::DeepRecursion);
    session.add_gap();
    DEEP_CALLS.fetch_add(1, SeqCst);
    replace_evaluator(own_address(), 0);
    let result = run(thread, frame, is_thrown);
    if DEEP_CALLS.fetch_sub(1, SeqCst) == 1 {
        replace_evaluator(0, own_address());
    }
    result
}

#[inline(never)]
#[unsafe(link_section = evaluator_section!())]
fn run_timed(thread: usize, frame: Frame, is_thrown: c_int) -> Option<Object> {
    if before(frame, is_thrown != 0).is_none() {
        return run(thread, frame, is_thrown);
    }
    let result = run(thread, frame, is_thrown);
    after(frame, result);
    result
}

/// Says whether it runs a step of other calls. It is sent a value if the frame that was thrown into has returned.
#[inline(never)]
fn is_reached_by_throw(session: &Session, frame: Frame, is_thrown: bool) -> bool {
    let api = &session.api;
    let caller = Frame::current(api).filter(|caller| caller.delegates_to(api, frame));
    caller.is_some() && throws::reach(session, frame, caller, is_cancelled(api, is_thrown))
}

fn is_cancelled(api: &Api, is_thrown: bool) -> bool {
    is_thrown && api.pending_error().is_some_and(|class| api.is_cancellation(class))
}

#[cold]
#[inline(never)]
#[unsafe(link_section = evaluator_section!())]
fn run_for_awaiters(thread: usize, frame: Frame, is_thrown: c_int) -> Option<Object> {
    let result = run_timed(thread, frame, is_thrown);
    if let Some(session) = Session::current() {
        let api = &session.api;
        let has_yielded = result.is_some() && frame.opcode(api) == YIELD_VALUE;
        let stop = if has_yielded { Stop::Yielded(None) } else { result.map_or(Stop::Raised, Stop::Returned) };
        throws::stop(session, frame, Frame::current(api), stop);
    }
    result
}

/// Says whether the frame may now have a record.
#[inline(never)]
fn before(frame: Frame, is_thrown: bool) -> Option<()> {
    let subject = subject(frame, !is_thrown)?;
    let api = &subject.session.api;
    if !subject.code.suspends(api) {
        calls::start(&subject);
    } else if !frame.is_generators(api) {
        // This call only makes the generator.
        return None;
    } else if frame.opcode(api) != RETURN_GENERATOR {
        calls::resume(&subject, is_cancelled(api, is_thrown));
    } else if is_thrown {
        return None;
    } else {
        calls::start(&subject);
    }
    Some(())
}

/// The frame is whole until the evaluator's caller clears it.
#[inline(never)]
fn after(frame: Frame, result: Option<Object>) {
    let Some(subject) = subject(frame, false) else { return };
    let api = &subject.session.api;
    match result {
        None => api.without_error(|| calls::stop(&subject, Stop::Raised)),
        Some(_) if subject.code.suspends(api) && frame.opcode(api) == YIELD_VALUE => {
            calls::stop(&subject, Stop::Yielded(None));
        }
        Some(value) => calls::stop(&subject, Stop::Returned(value)),
    }
}

#[inline(always)]
fn subject(frame: Frame, may_choose: bool) -> Option<Subject<'static>> {
    let session = Session::current()?;
    let code = frame.code(&session.api)?;
    let known = session.entry(code).and_then(|entry| entry.timing());
    let timing = known.or_else(|| may_choose.then(|| meet(session, frame, code))?)?;
    timing.is_chosen().then_some(Subject { session, frame, code, timing })
}

#[cold]
fn meet(session: &Session, frame: Frame, code: Code) -> Option<Timing> {
    let entry = session.add_entry(code).ok_or(Problem::TooManyFunctions).map_err(report).ok()?;
    entry.decide(choose(session, frame, code));
    entry.timing()
}
