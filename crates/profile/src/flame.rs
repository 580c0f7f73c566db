//! The time of some calls, divided among stacks that start at the profiled function.
//!
//! Time that was not spent running ends in a step of its own, in square brackets.

use std::collections::BTreeMap;

use crate::late_calls::{self, Counted};
use crate::model::{
    CallPath, Cause, Function, Inside, InsideStack, Kind, Profile, StackFrame, ThreadState, WaitedFor, WorstCall,
};
use crate::names::Names;
use crate::own_code::without_start;
use crate::shorten::shorten;
use crate::timeline::MOST_SPANS;
use crate::units;

const UNSEEN: &str = "[unseen]";
const LONGEST_DESCRIPTION: usize = 80;

pub(crate) struct Flame {
    /// Which calls these are.
    pub(crate) title: String,
    /// Outermost step first, each with its own time.
    pub(crate) stacks: Vec<(Vec<Step>, u64)>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub(crate) name: String,
    pub(crate) module: String,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    /// Its `FILE:LINE`, if it is the program's own.
    own_line: Option<String>,
}

impl Step {
    fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    fn of(frame: &StackFrame) -> Self {
        Self {
            name: frame.short_name(),
            module: frame.module.clone(),
            file: frame.file.clone(),
            line: frame.line,
            own_line: frame.file_and_line().filter(|_| frame.own && !frame.line_is_start),
        }
    }
}

/// The function that stacks start at.
#[derive(Clone, Copy)]
struct Root<'a> {
    name: &'a str,
    label: &'a str,
}

impl Flame {
    fn new(title: String) -> Self {
        Self { title, stacks: Vec::new() }
    }

    /// `None` if the profile has no late calls.
    pub(crate) fn of_late_calls(profile: &Profile) -> Option<Self> {
        let all = late_calls::each_once(profile);
        let noun = all.first()?.0.late_noun();
        let noun = if all.iter().all(|(function, _)| function.late_noun() == noun) { noun } else { "late call" };
        let is_whole = all.iter().all(|(_, calls)| matches!(calls, Counted::Cause { .. }));
        let which = if is_whole { "" } else { " that the profile kept" };
        let mut flame = Self::new(format!("Inside the {}{which}", units::plural(true, noun)));
        let names = Names::new(profile);
        for (function, calls) in all {
            let root = Root { name: &function.name, label: &names.of(function) };
            match calls {
                Counted::Cause { cause, time } => flame.add_cause(root, function, cause, time),
                Counted::Call(call) if call.inside.is_none() && function.kind != Kind::Span => {
                    flame.add_under(root, [UNSEEN.to_owned()], call.cost);
                }
                Counted::Call(call) => flame.add_call(root, function, call),
            }
        }
        Some(flame).filter(|flame| !flame.stacks.is_empty())
    }

    /// The worst stretches and spans, which have no paths. `None` if there are none.
    pub(crate) fn of_worst_calls(profile: &Profile) -> Option<Self> {
        let mut flame = Self::new("Inside the worst stretches and spans, none of them known to be late".to_owned());
        let names = Names::new(profile);
        for function in profile.functions.iter().filter(|function| !function.kind.is_in_tree()) {
            let root = Root { name: &function.name, label: &names.of(function) };
            function.worst.iter().for_each(|call| flame.add_call(root, function, call));
        }
        Some(flame).filter(|flame| !flame.stacks.is_empty())
    }

    /// By its samples, unless it has none or `by_callees` is set.
    pub(crate) fn of_call(profile: &Profile, function: &Function, call: &WorstCall, by_callees: bool) -> Self {
        let root = Root { name: &function.name, label: &Names::new(profile).of(function) };
        let cost = units::cost(call.cost, &function.unit);
        let description = shorten(&call.description, LONGEST_DESCRIPTION);
        let title = format!("Inside a {} of {}: {cost} {description}", function.noun(), root.label);
        let mut flame = Self::new(title.trim_end().to_owned());
        if by_callees {
            flame.add_callees(root, function, call);
        } else {
            flame.add_call(root, function, call);
        }
        flame
    }

    /// What the thread that a call waited for did meanwhile. `None` if it was not seen.
    pub(crate) fn of_other_thread(waited_for: &WaitedFor) -> Option<Self> {
        let label = format!("thread {} {}", waited_for.tid, waited_for.thread);
        let root = Root { name: "", label: label.trim_end() };
        let mut flame = Self::new(format!("Meanwhile in {}", root.label));
        for stack in &waited_for.stacks {
            flame.add(steps(root, stack), stack.time);
        }
        Some(flame).filter(|flame| !flame.stacks.is_empty())
    }

    fn add(&mut self, steps: Vec<Step>, time: u64) {
        if time > 0 {
            self.stacks.push((steps, time));
        }
    }

    fn add_under(&mut self, root: Root, names: impl IntoIterator<Item = String>, time: u64) {
        self.add([root.label.to_owned()].into_iter().chain(names).map(Step::named).collect(), time);
    }

    /// Adds `time` of a cause's total. Where samples saw little of it, the cause's words say what is known of the rest.
    fn add_cause(&mut self, root: Root, function: &Function, cause: &Cause, time: u64) {
        let words = format!("[cause: {}]", cause.why);
        match &cause.inside {
            Some(inside) => {
                let words = (inside.unseen > cause.total / 2).then_some(words);
                self.add_inside(root, inside, words, |part| share(part, time, cause.total));
            }
            None if function.kind == Kind::Span => self.add_under(root, [words], time),
            None => self.add_under(root, [UNSEEN.to_owned(), words], time),
        }
    }

    fn add_call(&mut self, root: Root, function: &Function, call: &WorstCall) {
        let has_callees = !(call.children.is_empty() && call.timeline.is_empty() && call.awaits.is_empty());
        match &call.inside {
            Some(inside) if !inside.stacks.is_empty() || !has_callees => {
                self.add_inside(root, inside, None, |time| time)
            }
            _ => self.add_callees(root, function, call),
        }
    }

    fn add_inside(&mut self, root: Root, inside: &Inside, under_unseen: Option<String>, scale: impl Fn(u64) -> u64) {
        for stack in &inside.stacks {
            self.add(steps(root, stack), scale(stack.time));
        }
        let in_kernel = inside.in_kernel.min(inside.unseen);
        self.add_under(root, [UNSEEN.to_owned()].into_iter().chain(under_unseen), scale(inside.unseen - in_kernel));
        self.add_under(root, [UNSEEN, "[in the kernel]"].map(str::to_owned), scale(in_kernel));
    }

    fn add_callees(&mut self, root: Root, function: &Function, call: &WorstCall) {
        let mut totals = totals_under(call, call.wall(function).unwrap_or(u64::MAX));
        totals.insert(Vec::new(), call.wall(function).or(call.self_time).unwrap_or(0));
        let mut own_times = totals.clone();
        for (path, &total) in &totals {
            if let Some(own) = path.split_last().and_then(|(_, callers)| own_times.get_mut(callers)) {
                *own = own.saturating_sub(total);
            }
        }
        for (path, time) in own_times {
            self.add_under(root, path, time);
        }
    }

    /// Its stacks as paths. The innermost line of the program's own is a step too, so that a function stays one box.
    pub(crate) fn paths(&self) -> Vec<CallPath> {
        let mut times = BTreeMap::<Vec<String>, u64>::new();
        for (steps, time) in &self.stacks {
            let mut path: Vec<_> = steps.iter().map(|step| step.name.clone()).collect();
            let mut own_lines =
                steps.iter().enumerate().filter_map(|(index, step)| Some((index, step.own_line.as_ref()?)));
            if let Some((index, line)) = own_lines.next_back() {
                path.insert(index + 1, line.clone());
            }
            let sum = times.entry(path).or_default();
            *sum = sum.saturating_add(*time);
        }
        let row = |(path, self_time): (Vec<_>, _)| CallPath {
            ids: vec![None; path.len()],
            path,
            self_time,
            ..CallPath::default()
        };
        times.into_iter().map(row).collect()
    }

    /// A profile of the same run that has those paths and nothing else.
    pub(crate) fn as_profile(&self, run: &Profile) -> Profile {
        let mut profile = Profile::default();
        profile.command.clone_from(&run.command);
        profile.paths = self.paths();
        profile
    }
}

fn share(time: u64, part: u64, whole: u64) -> u64 {
    if part >= whole { time } else { (u128::from(time) * u128::from(part) / u128::from(whole)) as u64 }
}

/// The callers of the profiled function are left out. Where it has no frame, so is the runtime that started the thread.
fn steps(root: Root, stack: &InsideStack) -> Vec<Step> {
    let hooked = stack.position_of(root.name);
    let count = hooked.unwrap_or_else(|| without_start(&stack.frames).len());
    let first = hooked.map(|index| Step::of(&stack.frames[index])).unwrap_or_default();

    let mut steps = vec![Step { name: root.label.to_owned(), ..first }];
    if stack.frames.is_empty() && stack.state == ThreadState::Running {
        steps.push(Step::named("[other stacks]"));
    } else if stack.cut && hooked.is_none() && !stack.frames.is_empty() {
        steps.push(Step::named("[stack cut]"));
    }
    steps.extend(stack.frames[..count].iter().rev().map(Step::of));
    if stack.state != ThreadState::Running || stack.page_faults {
        steps.push(Step::named(format!("[{}]", stack.state_in_words())));
    }
    steps
}

/// The time in or under each path below a call, from its steps, its awaits, or its callees and timeline.
fn totals_under(call: &WorstCall, length: u64) -> BTreeMap<Vec<String>, u64> {
    let mut totals = BTreeMap::<_, u64>::new();
    let mut add = |path: Vec<String>, time: u64| {
        let total = totals.entry(path).or_default();
        *total = total.saturating_add(time);
    };
    if !call.gaps.is_empty() {
        for gap in &call.gaps {
            let name = format!("{} to {}", gap.from, gap.to);
            add(vec![name.clone(), "[running]".to_owned()], gap.running);
            add(vec![name.clone(), "[waiting]".to_owned()], gap.waiting);
            add(vec![name], gap.duration);
        }
    } else if !call.awaits.is_empty() {
        // The callees of an async call may overlap, and its awaits don't.
        call.awaits.iter().filter(|wait| !wait.path.is_empty()).for_each(|wait| add(wait.path.clone(), wait.time));
    } else {
        call.children.iter().for_each(|child| add(vec![child.name.clone()], child.total));
        let mut paths: Vec<Vec<String>> = Vec::new();
        for span in call.nested(length).into_iter().take(MOST_SPANS) {
            let mut path = span.parent.map(|parent| paths[parent].clone()).unwrap_or_default();
            path.push(span.name.to_owned());
            // A child's total has its short calls too, which the timeline lacks.
            if span.parent.is_some() || !call.children.iter().any(|child| child.name == span.name) {
                add(path.clone(), span.end - span.start);
            }
            paths.push(path);
        }
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{MS, blocked, call, profile, runnable, running};
    use crate::model::{Child, Gap, Span};

    fn folded(call: WorstCall) -> Vec<String> {
        let profile = profile(MS, Vec::new());
        let paths = Flame::of_call(&profile, &profile.functions[0], &call, false).paths();
        paths.iter().map(|path| format!("{} {}", path.path.join(";"), path.self_time / MS)).collect()
    }

    #[test]
    fn a_stack_starts_at_the_function_and_has_its_innermost_own_line() {
        let stacks = vec![running(100, "memcpy copy:7 handle:2 main:3")];
        assert_eq!(folded(call(stacks)), ["handle;copy;shop.c:7;memcpy 100"]);
    }

    #[test]
    fn time_off_the_cpu_and_unseen_time_say_what_they_are() {
        let mut call = call(vec![blocked(60, "read", "/db", "read handle"), runnable(30)]);
        call.inside.as_mut().unwrap().unseen = 10 * MS;
        let expected =
            ["handle;[unseen] 10", "handle;[waiting for a CPU] 30", "handle;read;[blocked in read on /db] 60"];
        assert_eq!(folded(call), expected);
    }

    #[test]
    fn a_stack_without_the_function_loses_the_runtime_that_started_it() {
        assert_eq!(folded(call(vec![running(100, "work: serve: std::thread::start")])), ["handle;serve;work 100"]);
    }

    #[test]
    fn a_call_without_samples_has_its_callees_and_timeline() {
        let span = |name: &str, depth, duration| Span { name: name.into(), depth, start: 0, duration: duration * MS };
        let children = vec![Child { name: "a".into(), total: 80 * MS, ..Child::default() }];
        let call = WorstCall { children, timeline: vec![span("a", 1, 70), span("b", 2, 50)], ..call(Vec::new()) };
        assert_eq!(folded(call), ["handle 20", "handle;a 30", "handle;a;b 50"]);
    }

    #[test]
    fn a_cause_that_samples_hardly_saw_has_its_words_under_the_unseen_time() {
        let os = Some(crate::model::Os { involuntary_switches: 1, ..Default::default() });
        let profile = crate::example_runs::watched(vec![WorstCall { os, ..call(vec![runnable(10)]) }]);
        let paths = Flame::of_late_calls(&profile).unwrap().paths();
        assert_eq!(paths[0].path, ["handle", "[unseen]", "[cause: preempted, waiting for a CPU]"]);
    }

    #[test]
    fn a_span_has_its_steps() {
        let gap = Gap { from: "a".into(), to: "b".into(), duration: 100 * MS, waiting: 90 * MS, ..Gap::default() };
        let span = WorstCall { gaps: vec![gap], inside: None, ..call(Vec::new()) };
        assert_eq!(folded(span), ["handle;a to b 10", "handle;a to b;[waiting] 90"]);
    }
}
