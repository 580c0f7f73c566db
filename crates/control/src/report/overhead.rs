//! Measures what a hook costs on this machine, by hooking a function of our own.

use std::hint::black_box;
use std::io;
use std::time::Instant;

use slowcall_planner::{Image, Planner};
use slowcall_profile::{CallOverhead, Function, Kind, Profile};
use slowcall_protocol::{Command, Hook, Probe, Timed};
use slowcall_read::{Catalog, Description, Hooked, Options, Scale};
use slowcall_record::{Offset, Settings, Side};

use crate::agent::{Agent, Recording};

const ROUNDS: u32 = 8;
const CALLS: u32 = 500;

/// The mean cost of the hooked calls in a recording's profile: that of a plain call, and what the agents measured for
/// descriptions, keys and samplers. `agent` is the calling process's own, and has no other use.
pub fn mean_hook_overhead(
    agent: &mut impl Agent,
    recording: &Recording,
    profile: &Profile,
) -> io::Result<CallOverhead> {
    let hooked = profile.functions.iter().filter(|function| function.kind == Kind::Hook);
    let timed = hooked.map(|function| function.calls.saturating_sub(function.untimed));
    let calls = timed.fold(0, u64::saturating_add).max(1);
    let timebase = recording.timebase();
    let per_call_ps = |side| timebase.nanoseconds(recording.recorder().surcharge(side)).saturating_mul(1000) / calls;
    let inside_ps = per_call_ps(Side::Inside);
    let mut overhead = hook_overhead(agent)?;
    overhead.inside_ps = overhead.inside_ps.saturating_add(inside_ps);
    overhead.total_ps = overhead.total_ps.saturating_add(inside_ps).saturating_add(per_call_ps(Side::Outside));
    Ok(overhead)
}

/// The cost of timing one call with no description. `agent` is the calling process's own, and has no other use.
pub fn hook_overhead(agent: &mut impl Agent) -> io::Result<CallOverhead> {
    let unavailable = || io::Error::other("the test function could not be hooked");
    let (function, bytes) = slowcall_intercept::stubs::empty_function();
    let span = function as usize as u64..(function as usize + bytes.len()) as u64;
    let functions = std::slice::from_ref(&span);
    let image = Image { segments: vec![(span.start, &bytes)], code: functions.to_vec(), functions };
    let plan = Planner::new(image).plan(&[span.start]).remove(0).map_err(|_| unavailable())?;
    let fastest_ps = || {
        let round = |_| {
            let start = Instant::now();
            (0..CALLS).for_each(|_| black_box(function)());
            start.elapsed().as_nanos() as u64 * 1000 / u64::from(CALLS)
        };
        (0..ROUNDS).map(round).min().unwrap_or(0)
    };
    let bare_ps = fastest_ps();

    let recording = Recording::new(Settings { capacity: Settings::MIN_CAPACITY, ..Settings::default() })?;
    let recording_slot = recording.open_in_agent(agent, 0)?;
    let offset = recording.recorder().add_function(0).ok_or_else(unavailable)?;
    let mut hooks = Vec::new();
    let timed = Timed::new(offset, 0, 0);
    Hook { entry: span.start, timed, probe: Probe::None, probe_argument: 0, counters: 0, marks: 0, plan: &plan }
        .write(&mut hooks);
    agent
        .execute(&Command::Install { recording_slot, bias: 0, span: span.clone(), patch: true, hooks: &hooks }, None)?;
    let hooked_ps = fastest_ps();
    let profile =
        slowcall_read::snapshot(recording.recorder(), &recording.timebase(), &One(offset), Options::default());
    agent.execute(&Command::CloseRecording { recording_slot }, None)?;

    let measured = profile.functions.first().filter(|function| function.max > 0).ok_or_else(unavailable)?;
    let mut overhead = CallOverhead::default();
    overhead.total_ps = hooked_ps.saturating_sub(bare_ps);
    overhead.inside_ps = (measured.p50 * 1000).min(overhead.total_ps);
    Ok(overhead)
}

struct One(Offset);

impl Catalog for One {
    fn functions(&self) -> Vec<Hooked> {
        vec![Hooked { offset: self.0, function: Function::default(), scale: Scale::Wall }]
    }

    fn describe(&self, _: &Description) -> String {
        String::new()
    }
}
