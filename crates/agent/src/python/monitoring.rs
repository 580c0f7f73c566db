//! Follows calls through `sys.monitoring`, from 3.12 on.
//!
//! Every code object tells of its first start, and one that is not chosen is then switched off for good. Raising and
//! throwing can only be followed everywhere at once.

use core::cell::UnsafeCell;
use core::ffi::CStr;

use slowcall_cpython::hooks::Events;
use slowcall_protocol::python::{Problem, Symbol};

use super::api::{Api, Object};
use super::calls::{self, Stop};
use super::choose::choose;
use super::codes::Timing;
use super::frames::{Code, Frame};
use super::holes::Subject;
use super::objects::field;
use super::session::{Monitoring, Session, report};
use super::throws;

/// The ids that no debugger, coverage tool or profiler has a claim to. The first is the least used by others.
const TOOL_IDS: [usize; 3] = [5, 4, 3];

/// A `vectorcallfunc`. It is given the code, an offset, and for some events a value.
type Callback = extern "C" fn(Object, *const Object, usize, usize) -> usize;

/// A `PyMethodDef`, and the address of `None`. It is filled in at run time, which spares the loader its relocations.
struct Shared(UnsafeCell<([usize; 4], usize)>);

// SAFETY: the GIL guards it.
unsafe impl Sync for Shared {}

static SHARED: Shared = Shared(UnsafeCell::new(([0; 4], 0)));

fn callbacks(events: Events) -> [(u32, Callback); 6] {
    [
        (events.start, on_start),
        (events.resume, on_resume),
        (events.throw, on_throw),
        (events.returned, on_return),
        (events.yielded, on_yield),
        (events.unwind, on_unwind),
    ]
}

/// Takes a free id and switches the events on. After a failure, [`stop`] undoes what was done.
pub fn start(session: &Session, events: Events) -> Result<(), Problem> {
    let api = &session.api;
    let module = api.system_object(c"monitoring").ok_or(Problem::Refused)?;
    let name = session.tool_name.get().ok_or(Problem::Refused)?;
    let is_free = |&tool: &usize| holder(api, module, tool).is_some_and(|holder| api.is(holder, Symbol::None));
    let tool = TOOL_IDS.into_iter().find(is_free).ok_or(Problem::MonitoringHeld)?;
    let disable = api.module_attribute(module, c"DISABLE").ok_or(Problem::Refused)?;
    session.monitoring.set(Monitoring { module: Some(api.retain(module)), disable: Some(disable), tool });

    ask(session, c"use_tool_id", c"nO", [name.address(), 0])?;
    for (event, callback) in callbacks(events) {
        let function = new_callback(api, callback).ok_or(Problem::Refused)?;
        let registered = ask(session, c"register_callback", c"nnO", [event as usize, function.address()]);
        api.release(function);
        registered?;
    }
    ask(session, c"set_events", c"nn", [(events.start | events.unwind | events.throw) as usize, 0])?;
    // An earlier user of the id may have switched some code off.
    ask(session, c"restart_events", c"", [0; 2])
}

/// Switches everything off and gives the id back, unless the program has taken it away.
pub fn stop(session: &Session, events: Events) {
    let api = &session.api;
    let Monitoring { module: Some(module), disable, tool } = session.monitoring.get() else { return };
    if holder(api, module, tool) == session.tool_name.get() {
        for code in session.codes().followed() {
            let _ = ask(session, c"set_local_events", c"nOn", [code.0.address(), 0]);
        }
        let _ = ask(session, c"set_events", c"nn", [0; 2]);
        for (event, _) in callbacks(events) {
            let _ = ask(session, c"register_callback", c"nnO", [event as usize, api.address(Symbol::None)]);
        }
        let _ = ask(session, c"free_tool_id", c"n", [0; 2]);
    }
    session.monitoring.set(Monitoring { module: None, disable: None, tool });
    disable.into_iter().chain([module]).for_each(|object| api.release(object));
}

/// The name of the tool that has an id, or Python's `None`.
fn holder(api: &Api, module: Object, tool: usize) -> Option<Object> {
    api.call_method(module, c"get_tool", c"n", [tool, 0, 0]).inspect(|&name| api.release(name))
}

/// Calls a function of `sys.monitoring` with the session's id, and then as many more arguments as `format` has.
fn ask(session: &Session, function: &CStr, format: &CStr, [second, third]: [usize; 2]) -> Result<(), Problem> {
    let Monitoring { module, tool, .. } = session.monitoring.get();
    let result = module.and_then(|module| session.api.call_method(module, function, format, [tool, second, third]));
    result.map(|result| session.api.release(result)).ok_or(Problem::Refused)
}

/// A built-in function that goes straight to `callback`. The usual way there checks the depth of recursion, and so
/// could raise an exception where the program would have none.
fn new_callback(api: &Api, callback: Callback) -> Option<Object> {
    const METH_FASTCALL: usize = 0x80;
    let definition = [c"slowcall".as_ptr() as usize, on_plain_call as *const () as usize, METH_FASTCALL, 0];
    // SAFETY: the GIL is held.
    unsafe { SHARED.0.get().write((definition, api.address(Symbol::None))) };
    // SAFETY: it only takes the address.
    let function = api.new_function(unsafe { &raw const (*SHARED.0.get()).0 } as usize)?;
    // SAFETY: the function is ours alone, and its type says where it keeps the pointer.
    unsafe {
        let offset: usize = field(api.class_of(function).address(), api.hooks.class_vectorcall_offset);
        ((function.address() + offset) as *mut Callback).write(callback);
    }
    Some(function)
}

/// `None` needs no reference count in these versions.
#[inline(always)]
fn none() -> usize {
    // SAFETY: the GIL is held, and the address was set before any callback was made.
    unsafe { (*SHARED.0.get()).1 }
}

extern "C" fn on_plain_call() -> usize {
    none()
}

/// What a callback is told.
struct Event {
    session: &'static Session,
    frame: Frame,
    code: Code,
    value: Option<Object>,
}

impl Event {
    /// `None` unless it is about the innermost frame. An extension may report events of code that has none.
    #[inline(always)]
    fn of(arguments: *const Object, count: usize) -> Option<Self> {
        let session = Session::current()?;
        let count = Some(count & usize::MAX >> 1).filter(|&count| count > 0)?;
        // SAFETY: a call has that many arguments. The highest bit of the count is a flag.
        let arguments = unsafe { core::slice::from_raw_parts(arguments, count) };
        let frame = Frame::current(&session.api)?;
        let code = frame.code(&session.api).filter(|code| arguments.first() == Some(&code.0))?;
        Some(Self { session, frame, code, value: arguments.get(2).copied() })
    }

    #[inline(always)]
    fn subject(&self, timing: Timing) -> Option<Subject<'static>> {
        timing.is_chosen().then_some(Subject { session: self.session, frame: self.frame, code: self.code, timing })
    }

    #[inline(always)]
    fn chosen(&self) -> Option<Subject<'static>> {
        self.subject(self.session.entry(self.code)?.timing()?)
    }
}

extern "C" fn on_start(_: Object, arguments: *const Object, count: usize, _: usize) -> usize {
    let Some(event) = Event::of(arguments, count) else { return none() };
    let Some(subject) = event.chosen().or_else(|| meet(&event)) else {
        let disable = event.session.monitoring.get().disable;
        return disable.map_or(none(), |disable| event.session.api.retain(disable).address());
    };
    calls::start(&subject);
    none()
}

/// Switches on the events of a code object that has yet to be tried, if it is chosen.
#[cold]
fn meet(event: &Event) -> Option<Subject<'static>> {
    let &Event { session, frame, code, .. } = event;
    let subject = event.subject(choose(session, frame, code))?;
    let events = session.api.hooks.events?;
    let wanted = events.returned | if code.suspends(&session.api) { events.resume | events.yielded } else { 0 };
    let entry = session.add_entry(code).ok_or(Problem::TooManyFunctions).map_err(report).ok()?;
    ask(session, c"set_local_events", c"nOn", [code.0.address(), wanted as usize]).map_err(report).ok()?;
    entry.decide(subject.timing);
    Some(subject)
}

extern "C" fn on_resume(_: Object, arguments: *const Object, count: usize, _: usize) -> usize {
    if let Some(subject) = Event::of(arguments, count).and_then(|event| event.chosen()) {
        calls::resume(&subject, false);
    }
    none()
}

extern "C" fn on_throw(_: Object, arguments: *const Object, count: usize, _: usize) -> usize {
    let Some(event) = Event::of(arguments, count) else { return none() };
    let api = &event.session.api;
    let is_cancelled = event.value.is_some_and(|error| api.is_cancellation(api.class_of(error)));
    let is_followed = throws::reach(event.session, event.frame, event.frame.caller(api), is_cancelled);
    if let Some(subject) = event.chosen() {
        calls::resume(&subject, is_cancelled);
    } else if is_followed && watch(&event).is_none() {
        event.session.add_gap();
    }
    none()
}

/// Has code that is not chosen tell when it yields or returns.
fn watch(event: &Event) -> Option<()> {
    let &Event { session, code, .. } = event;
    let entry = session.add_entry(code)?;
    if !entry.is_watched.get() {
        let events = session.api.hooks.events?;
        let wanted = events.returned | events.yielded;
        ask(session, c"set_local_events", c"nOn", [code.0.address(), wanted as usize]).ok()?;
        entry.is_watched.set(true);
    }
    Some(())
}

extern "C" fn on_return(_: Object, arguments: *const Object, count: usize, _: usize) -> usize {
    on_stop(arguments, count, |value| value.map_or(Stop::Raised, Stop::Returned))
}

extern "C" fn on_yield(_: Object, arguments: *const Object, count: usize, _: usize) -> usize {
    on_stop(arguments, count, Stop::Yielded)
}

extern "C" fn on_unwind(_: Object, arguments: *const Object, count: usize, _: usize) -> usize {
    on_stop(arguments, count, |_| Stop::Raised)
}

#[inline(always)]
fn on_stop(arguments: *const Object, count: usize, how: impl FnOnce(Option<Object>) -> Stop) -> usize {
    let Some(event) = Event::of(arguments, count) else { return none() };
    let api = &event.session.api;
    let stop = how(event.value);
    if let Some(subject) = event.chosen() {
        calls::stop(&subject, stop);
    }
    if event.code.suspends(api) {
        throws::stop(event.session, event.frame, event.frame.caller(api), stop);
    }
    none()
}
