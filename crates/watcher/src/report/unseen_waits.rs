//! Leaves out the loops that idle where the agent can't see it. Their stretches would count that waiting as work.

use std::collections::HashMap;

use slowcall_profile::{InsideStack, Kind, Profile, StackFrame};

use super::naming::AGENT;

const IDLE_CALLS: [&str; 10] = [
    "epoll_wait",
    "epoll_pwait",
    "epoll_pwait2",
    "io_uring_enter",
    "poll",
    "ppoll",
    "select",
    "pselect6",
    "accept",
    "accept4",
];

/// Removes each loop that has been seen in such a wait, and says so in a note.
pub fn drop_loops_with_unseen_waits(profile: &mut Profile) {
    let mut notes = HashMap::new();
    for function in profile.functions.iter().filter(|function| function.kind == Kind::Stall) {
        let calls = function.worst.iter().chain(function.causes.iter().filter_map(|cause| cause.worst.as_ref()));
        let open = profile.in_flight.iter().filter(|call| call.path.first() == Some(&function.name));
        let insides = calls.map(|call| &call.inside).chain(open.map(|call| &call.inside));
        if let Some(note) = insides.flatten().flat_map(|inside| &inside.stacks).find_map(note_on) {
            notes.insert(function.id, note);
        }
    }
    if !notes.is_empty() {
        profile.retain_functions(|function| !notes.contains_key(&function.id));
        let mut notes: Vec<_> = notes.into_values().collect();
        notes.sort();
        notes.dedup();
        profile.notes.extend(notes);
    }
}

fn note_on(stack: &InsideStack) -> Option<String> {
    const DEPTH_OF_LIBURING: usize = 6;
    let caller = stack.frames.first().filter(|_| IDLE_CALLS.contains(&stack.syscall.as_str()))?;
    let is_in_liburing =
        |frame: &StackFrame| frame.module.starts_with("liburing") || frame.function.contains("io_uring_");
    let is_in_libc = ["libc.so", "libc-2", "libpthread"].iter().any(|start| caller.module.starts_with(start));
    // The agent waits for the supervisor when a library is loaded.
    let is_seen =
        is_in_libc || caller.function == AGENT || stack.frames.iter().take(DEPTH_OF_LIBURING).any(is_in_liburing);
    (!is_seen).then(|| {
        format!(
            "A loop is left out: {} calls {} by an instruction of its own, so its waiting can't be told from its work. \
             Name the function that handles a request with -f.",
            caller.function, stack.syscall
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn polling_in(function: &str, module: &str) -> InsideStack {
        let mut frame = StackFrame::default();
        frame.function = function.to_owned();
        frame.module = module.to_owned();
        let mut stack = InsideStack::default();
        stack.syscall = "ppoll".to_owned();
        stack.frames = vec![frame];
        stack
    }

    #[test]
    fn only_a_wait_by_the_programs_own_instruction_is_unseen() {
        assert!(note_on(&polling_in("run", "server")).is_some());
        assert_eq!(note_on(&polling_in("ppoll", "libc.so.6")), None);
        assert_eq!(note_on(&polling_in(AGENT, "")), None);
    }
}
