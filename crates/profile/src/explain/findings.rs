//! What the samples inside a slow call prove about its delay.
//!
//! Nothing is known of where a usual call spends its time. So code is blamed only for what it took beyond the whole of
//! a usual call.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cause::{Blocker, Doing, Finding, Findings};
use super::database_lock;
use super::delay::Delay;
use super::spot::{self, Hooked};
use crate::model::{CostKind, Function, InsideStack, Lock, Relation, StackFrame, ThreadState, WaitedFor, WorstCall};

const MOST_FINDINGS: usize = 3;
/// A finding has at least this fraction of the delay, not counting the time spent waiting for a CPU.
const LEAST_SHARE: u64 = 6;
/// It has this fraction of the whole delay in any case.
const LEAST_SHARE_IF_PREEMPTED: u64 = 20;
/// Fewer samples of running code may be chance.
const FEWEST_SAMPLES: u64 = 3;

/// `None` if the samples prove nothing.
pub(super) fn of(function: &Function, call: &WorstCall, delay: Delay) -> Option<Findings> {
    let is_charged =
        |stack: &&InsideStack| function.cost_kind() == CostKind::WallTime || stack.state == ThreadState::Running;
    let inside = call.inside.as_ref()?;
    let stacks = inside.stacks.iter().filter(is_charged);
    let (runnable, others): (Vec<_>, Vec<_>) = stacks.partition(|stack| stack.state == ThreadState::Runnable);
    let behind_rival = waited(&runnable);
    let runnable = spot::total(&runnable);
    let least = (delay.excess.saturating_sub(runnable) / LEAST_SHARE).max(delay.excess / LEAST_SHARE_IF_PREEMPTED);

    let hooked = Hooked { function: &function.name, module: &function.module };
    let mut list = split(&others, hooked);
    list.push(Finding::new(Doing::InKernel, inside.in_kernel));
    list.sort_by_key(|finding| Reverse(finding.time));
    list.retain(|finding| is_proven(finding, delay, least));
    list.truncate(MOST_FINDINGS);
    // Long work on a busy machine is preempted again and again, but the work is what invites that. So it comes first.
    if runnable >= delay.excess.div_ceil(LEAST_SHARE).max(1) {
        let was_preempted = call.os.is_none_or(|os| os.involuntary_switches > 0);
        list.push(Finding { waited: behind_rival, ..Finding::new(Doing::Runnable { was_preempted }, runnable) });
    }
    if let Some(waited_for) = &call.waited_for {
        add_blocker(&mut list, waited_for, hooked);
    }
    let in_code = list.iter().filter(|finding| !matches!(finding.doing, Doing::Runnable { .. }));
    let in_code = in_code.map(|finding| finding.time).fold(0, u64::saturating_add);
    let proven = in_code.saturating_sub(delay.usual()).saturating_add(runnable);
    (!list.is_empty()).then_some(Findings { list, is_whole: proven >= delay.excess.div_ceil(2) })
}

fn is_proven(finding: &Finding, delay: Delay, least: u64) -> bool {
    let is_sampled_enough =
        !matches!(finding.doing, Doing::Running | Doing::Collecting) || finding.samples >= FEWEST_SAMPLES;
    is_sampled_enough && finding.time.saturating_sub(delay.usual()) >= least && delay.is_beyond_chance(finding.time)
}

pub(super) fn doing(stack: &InsideStack) -> Doing {
    match stack.state {
        ThreadState::Running if stack.frames.iter().any(is_collector) => Doing::Collecting,
        ThreadState::Running if stack.page_faults => Doing::Faulting,
        ThreadState::Running => Doing::Running,
        ThreadState::Blocked => match database_lock::awaited_by(stack) {
            Some((lock, _)) => Doing::Locked(lock),
            None => Doing::Blocked { syscall: stack.syscall.clone(), lock: stack.lock },
        },
        ThreadState::Runnable => Doing::Runnable { was_preempted: false },
    }
}

fn is_collector(frame: &StackFrame) -> bool {
    frame.is_python() && frame.function == StackFrame::PYTHON_COLLECTOR
}

/// Divides stacks by what the thread was doing and where, the longest first.
fn split<'a>(stacks: &[&'a InsideStack], hooked: Hooked<'a>) -> Vec<Finding> {
    let mut by_doing = BTreeMap::<_, Vec<_>>::new();
    for &stack in stacks {
        // Two locks are two causes, even at one line. The files that one line reads are not.
        let lock = stack.lock.map(|_| &stack.on);
        by_doing.entry((doing(stack), lock)).or_default().push(stack);
    }
    let mut findings = Vec::new();
    for ((doing, _), mut rest) in by_doing {
        for _ in 0..MOST_FINDINGS {
            let Some(spot) = spot::accounting(&rest, hooked) else { break };
            let held: Vec<_> = rest.extract_if(.., |stack| spot.holds(stack)).collect();
            let mut code = spot::code(spot, &held, hooked);
            if matches!(doing, Doing::Blocked { .. }) {
                code.called_from = spot::called_from(spot, &held, hooked);
            }
            findings.push(Finding { code: Some(code), ..finding(&doing, &held) });
        }
        // A system call is worth naming even where its stack is unknown.
        if doing != Doing::Running && !rest.is_empty() {
            findings.push(finding(&doing, &rest));
        }
    }
    findings.sort_by_key(|finding| Reverse(finding.time));
    findings
}

fn finding(doing: &Doing, stacks: &[&InsideStack]) -> Finding {
    let time = spot::total(stacks);
    let mut times = BTreeMap::<&str, u64>::new();
    for stack in stacks {
        let sum = times.entry(&stack.on).or_default();
        *sum = sum.saturating_add(stack.time);
    }
    let on = times.into_iter().find(|&(_, part)| is_nearly_all(part, time)).map_or("", |(on, _)| on);
    let samples = stacks.iter().map(|stack| stack.samples).fold(0, u64::saturating_add);
    Finding { on: on.to_owned(), samples, waited: waited(stacks), ..Finding::new(doing.clone(), time) }
}

fn waited(stacks: &[&InsideStack]) -> u64 {
    stacks.iter().map(|stack| stack.waited).fold(0, u64::saturating_add)
}

fn is_nearly_all(part: u64, whole: u64) -> bool {
    part >= whole - whole / 5
}

/// Names the other thread in the finding that has most of its time, if it accounts for a third of that finding.
fn add_blocker(findings: &mut [Finding], waited_for: &WaitedFor, hooked: Hooked) {
    let accounted = findings.iter_mut().filter(|finding| finding.waited > (waited_for.time / 3).max(finding.time / 3));
    let Some(wait) = accounted.max_by_key(|finding| finding.waited) else { return };
    let stacks: Vec<_> = waited_for.stacks.iter().collect();
    let mut meanwhile = split(&stacks, Hooked { function: "", ..hooked });
    // As for the call itself, its work comes before its waiting for a CPU.
    meanwhile.sort_by_key(|finding| matches!(finding.doing, Doing::Runnable { .. }));
    let runnable = meanwhile.iter().filter(|finding| matches!(finding.doing, Doing::Runnable { .. }));
    let runnable = runnable.map(|finding| finding.time).fold(0, u64::saturating_add);
    let least = (waited_for.time.saturating_sub(runnable) / 4).max(waited_for.time / LEAST_SHARE_IF_PREEMPTED);
    let meanwhile = meanwhile.into_iter().find(|finding| finding.time >= least.max(1));
    // A waker that waited for such a lock itself may have had this one only for a moment.
    let is_exclusive = matches!(wait.doing, Doing::Blocked { lock: Some(Lock::Mutex | Lock::Rwlock), .. });
    let may_have_queued = meanwhile.as_ref().is_some_and(|meanwhile| meanwhile.doing == wait.doing);
    let is_held = waited_for.relation == Relation::Owner || is_exclusive && !may_have_queued;
    wait.blocker = Some(Box::new(Blocker {
        thread: waited_for.thread.clone(),
        tid: waited_for.tid,
        is_held,
        part: (!is_nearly_all(wait.waited, wait.time)).then_some(wait.waited),
        meanwhile,
    }));
}

/// What a call that has not ended was last seen to do.
pub(super) fn of_stuck(stack: &InsideStack, waited_for: Option<&WaitedFor>, hooked: Hooked) -> Option<Finding> {
    let mut findings = split(&[stack], hooked);
    if let Some(waited_for) = waited_for {
        add_blocker(&mut findings, waited_for, hooked);
    }
    findings.into_iter().next()
}
