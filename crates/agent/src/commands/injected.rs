//! The way in for a tracer, which makes one of the program's threads call the agent.

use slowcall_intercept::continuation;
use slowcall_protocol::{Builder, Command, Injected};

use super::execute::execute;
use crate::os::process::ControlLock;
use crate::os::program;
use crate::state::modules;

/// A tracer finds this code by its bytes, and sends threads to it. Here it has an unwind entry.
#[used]
static CONTINUATION: unsafe extern "C" fn() = continuation::finish_transfer;

/// The ELF entry point. It takes the request third, as every release does, so that it can turn down another version's.
///
/// # Safety
/// The request must be as [`Injected`] says, and its command true of this process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slowcall_agent_injected(_: usize, _: usize, request: &mut Injected) -> i32 {
    let &mut Injected { version: Injected::VERSION, command: [command, len], reply: [reply, room], .. } = request
    else {
        return 1;
    };
    // SAFETY: the caller's promise.
    let (words, mut reply) = unsafe {
        let reply = core::slice::from_raw_parts_mut(reply as *mut u64, room as usize);
        (core::slice::from_raw_parts(command as *const u64, len as usize), Builder::new(reply))
    };
    if !program::has_started() {
        return 1;
    }
    let control = ControlLock::take();
    let command = Command::read(words);
    // Between two attaches nothing watches the loader. For these commands the tracer holds its lock.
    if matches!(command, Some(Command::Install { .. } | Command::Supervise { image: 1.., .. })) {
        modules::rescan(&control, |_| ());
    }
    match command {
        Some(Command::Install { bias, span, .. }) if !modules::is_loaded(bias, &span) => {}
        _ => execute(&control, words, None, &mut reply),
    }
    request.needed = reply.needed() as u64;
    1
}
