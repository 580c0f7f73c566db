//! What to do after a report of stalls: the command that goes further.

use slowcall_profile::{Function, Kind, Profile, StackFrame, WorstCall, shell_word};

/// A function is suggested if it holds this many tenths of what was seen of a stall.
const TENTHS_HELD: u64 = 8;
/// The innermost one may be called many times in a stall, so its caller is suggested too.
const MOST_FUNCTIONS: usize = 2;

/// The presets that say more than a hook would, each named as its program's file starts.
const PRESETS: [(&str, &str); 2] = [("postgres", "To see the slow queries:"), ("redis", "To see the slow commands:")];

/// How the user reached the program.
pub enum Target {
    Run,
    Attach { pid: u32, has_children: bool },
}

/// Ends a profile of stalls with advice. `busiest` are the functions of a program that has not been seen to idle.
pub fn advise(profile: &mut Profile, target: &Target, busiest: &[String]) {
    let loops = || profile.functions.iter().filter(|function| function.kind == Kind::Stall && !function.background);
    let causes = loops().flat_map(|function| function.causes.iter().map(move |cause| (function, cause)));
    let with_functions =
        causes.filter_map(|(function, cause)| Some((cause.total, worth_hooking(function, cause.worst.as_ref()?))));
    let costliest = with_functions.filter(|(_, functions)| !functions.is_empty()).max_by_key(|&(total, _)| total);
    let is_in =
        |module: &str| loops().any(|function| function.module.starts_with(module) && !function.causes.is_empty());
    let preset = PRESETS.into_iter().find(|(name, _)| is_in(name));
    let by_preset = preset.map(|(name, advice)| (advice, command(profile, target, &format!("--preset {name}"))));
    let by_hooks =
        |(_, functions): (_, Vec<_>)| ("To see the arguments of the slow calls:", hooking(profile, target, &functions));
    let (advice, command) = match by_preset.or_else(|| costliest.map(by_hooks)) {
        Some(step) => step,
        None if loops().any(|function| !function.causes.is_empty()) => {
            ("To see each stall's stacks in full:", "slowcall report --top 20".to_owned())
        }
        None if profile.functions.iter().any(|function| function.background && !function.causes.is_empty()) => (
            "Only background threads had stalls. To wait for another, watch for longer:",
            command(profile, target, "--every 10s"),
        ),
        None if loops().next().is_some() => {
            ("No stretch was late. To wait for one, watch for longer:", command(profile, target, "--every 10s"))
        }
        None if !busiest.is_empty() => (
            "The program never waited for work, so it has no stalls. To time the functions that it was busy in:",
            hooking(profile, target, busiest),
        ),
        None => match target {
            Target::Run => (
                "The program never waited for work, so it has no stalls. To find functions to time with -f:",
                format!("slowcall list {}", shell_word(profile.command.first().map_or("", String::as_str))),
            ),
            Target::Attach { .. } => {
                ("No thread came back to a wait for work. Try again while it has some:", command(profile, target, ""))
            }
        },
    };
    profile.next_step = advice.to_owned();
    profile.next_command = command;
}

/// The innermost functions of the program's own that hold a stall's time, and that return before its loop waits again.
fn worth_hooking(function: &Function, call: &WorstCall) -> Vec<String> {
    let stacks = call.inside.iter().flat_map(|inside| &inside.stacks).filter(|stack| !stack.frames.is_empty());
    let seen: u64 = stacks.clone().map(|stack| stack.time).sum();
    let has = |frames: &[StackFrame], name: &str| frames.iter().any(|frame| frame.function == name);
    let holds_time = |name: &str| {
        let held: u64 = stacks.clone().filter(|stack| has(&stack.frames, name)).map(|stack| stack.time).sum();
        held * 10 >= seen * TENTHS_HELD && held * 2 > call.cost
    };
    let frames = stacks.clone().next().map_or(&[][..], |stack| &stack.frames);
    let own = frames.iter().filter(|frame| frame.own && frame.is_hookable());
    let worthy = own.filter(|frame| !has(&function.waits_in, &frame.function) && holds_time(&frame.function));
    let mut patterns: Vec<_> = worthy.map(StackFrame::pattern).collect();
    patterns.dedup();
    patterns.truncate(MOST_FUNCTIONS);
    patterns
}

fn hooking(profile: &Profile, target: &Target, functions: &[String]) -> String {
    let options: Vec<_> = functions.iter().map(|name| format!("-f {}", shell_word(name))).collect();
    command(profile, target, &options.join(" "))
}

fn command(profile: &Profile, target: &Target, options: &str) -> String {
    let mut words = vec!["slowcall".to_owned()];
    match target {
        Target::Run => {
            words.extend(["run", options, "--"].map(str::to_owned));
            words.extend(profile.command.iter().map(|word| shell_word(word)));
        }
        Target::Attach { pid, has_children } => {
            let children = if *has_children { "--children" } else { "" };
            words.extend(["attach", options, children, &pid.to_string()].map(str::to_owned));
        }
    }
    words.retain(|word| !word.is_empty());
    words.join(" ")
}
