//! One call alone, in any format.

use super::{Format, RenderOptions, Weight, folded, html, speedscope, svg};
use crate::call_names::number_of;
use crate::flame::Flame;
use crate::model::{CallPath, Function, Profile, Thread, ThreadFunction, WorstCall};
use crate::names::Names;
use crate::text::{OneCall, call_in_full};

/// Renders one of the profile's calls: in full as text, as a flame graph of its own, or as a profile that has no other.
///
/// The flame graph is of its samples. Without any, or with [`Weight::SelfTime`], it is of its profiled callees.
pub fn render_call(
    profile: &Profile,
    function: &Function,
    call: &WorstCall,
    format: Format,
    options: &RenderOptions,
) -> Vec<u8> {
    let flame = || Flame::of_call(profile, function, call, options.weight == Some(Weight::SelfTime));
    let alone = || alone(profile, function, call);
    match format {
        Format::Text => call_in_full(profile, OneCall::Ended(function, call), &options.text).into(),
        Format::Folded => folded::render_flame(profile, &flame()).into(),
        Format::Svg => svg::render_flame(profile, &flame()).into(),
        Format::Speedscope => {
            let other_thread = call.waited_for.as_ref().and_then(Flame::of_other_thread);
            let flames: Vec<_> = [flame()].into_iter().chain(other_thread).collect();
            speedscope::render_flames(&alone(), &flames, true).into()
        }
        #[cfg(feature = "pprof")]
        Format::Pprof => super::pprof::render_flame(profile, &flame()),
        Format::Html => html::render(&alone(), Weight::SelfTime, options.text.sort).into(),
        Format::Json | Format::Xml | Format::Trace | Format::OpenMetrics => {
            let options = RenderOptions { weight: None, ..options.clone() };
            alone().render(format, &options).expect("with no weight asked for, none is missing")
        }
    }
}

/// The function keeps its figures, which the call is measured against. The paths and the thread are the call's own.
fn alone(profile: &Profile, function: &Function, call: &WorstCall) -> Profile {
    let number = number_of(function, call).map(|number| format!(" #{number}")).unwrap_or_default();
    let label = Names::new(profile).of(function);
    let mut call = call.clone();
    call.children.iter_mut().for_each(|child| child.id = None);

    let mut alone = Profile::default();
    alone.command.clone_from(&profile.command);
    alone.host.clone_from(&profile.host);
    alone.started = profile.started;
    alone.duration = profile.duration;
    alone.exit_status = profile.exit_status;
    alone.notes = vec![format!(
        "This holds only {}{number} of {label}. The figures of {label} are still those of the whole run.",
        function.noun()
    )];
    alone.sources = profile.sources.iter().filter(|source| has_file(&call, &source.file)).cloned().collect();
    if function.kind.is_in_tree() {
        alone.paths = paths(function, &call);
    }
    alone.threads = vec![thread(profile, &call)];
    alone.functions = vec![Function {
        id: 0,
        late: None,
        causes: Vec::new(),
        groups: Vec::new(),
        ungrouped: None,
        worst: vec![call],
        ..function.clone()
    }];
    alone
}

fn has_file(call: &WorstCall, file: &str) -> bool {
    let own = call.inside.iter().flat_map(|inside| &inside.stacks);
    let stacks = own.chain(call.waited_for.iter().flat_map(|waited_for| &waited_for.stacks));
    stacks.flat_map(|stack| &stack.frames).any(|frame| frame.file.as_deref() == Some(file))
}

/// The call and its direct callees, whose counts it knows.
fn paths(function: &Function, call: &WorstCall) -> Vec<CallPath> {
    let name = &function.name;
    let in_children = call.children.iter().map(|child| child.total).fold(0, u64::saturating_add);
    let total = call.wall(function).unwrap_or(in_children);
    let self_time = total.saturating_sub(in_children);
    let root = CallPath { path: vec![name.to_owned()], ids: vec![Some(0)], calls: 1, total, self_time, samples: 0 };
    let children = call.children.iter().map(|child| CallPath {
        path: vec![name.to_owned(), child.name.clone()],
        ids: vec![Some(0), None],
        calls: child.calls,
        total: child.total,
        self_time: child.total,
        samples: 0,
    });
    [root].into_iter().chain(children).collect()
}

fn thread(profile: &Profile, call: &WorstCall) -> Thread {
    let known = profile.threads.iter().find(|thread| (thread.pid, thread.tid) == (call.pid, call.tid));
    let share = ThreadFunction {
        calls: 1,
        total: call.cost,
        max: call.cost,
        worst_description: call.description.clone(),
        root: true,
        ..ThreadFunction::default()
    };
    let name = known.map(|thread| thread.name.clone()).unwrap_or_default();
    Thread { pid: call.pid, tid: call.tid, name, threads: 1, functions: vec![share] }
}
