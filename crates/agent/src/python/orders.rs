//! What commands and probes do about an interpreter. None of it needs the GIL, or waits for anything.

use slowcall_protocol::python::Problem;

use super::session::{Session, report};
use super::{evaluator, switch};

/// Has hooks set at the interpreter's next call. Unless `is_running`, its module may not be relocated yet, and a probe
/// will tell when the interpreter has started.
#[inline(never)]
pub fn hook(plan: &[u64], is_running: bool) {
    let Some(session) = Session::new(plan) else { return report(Problem::Refused) };
    switch::learn(&session.plan);
    evaluator::order(Some(session));
    if is_running {
        evaluator::summon();
    }
}

/// The interpreter is at one of the functions that it passes as it starts, imports and ends.
#[inline(never)]
pub fn on_probe() {
    if switch::is_loaded() {
        evaluator::summon();
    }
}

/// Has the hooks removed at the interpreter's next call.
#[inline(never)]
pub fn withdraw() {
    if switch::is_loaded() {
        evaluator::order(None);
        evaluator::summon();
    }
}
