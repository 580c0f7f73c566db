//! What the agent does at the entry of each function that it watches.

use slowcall_intercept::gates::Gate;
use slowcall_intercept::jumps;
use slowcall_intercept::pointer_guard::PointerGuard;
use slowcall_intercept::stubs::Entry;
use slowcall_protocol::{AllocatorKind, Probe, WaitCall};
use slowcall_record::layout::{Untimed, Waking};

use super::exec::{self, Exec};
use super::{allocations, remap, system_calls, wakes};
use crate::call::{span_calls, stacks};
use crate::commands::conversation;
use crate::os::process;
use crate::python;
use crate::stalls;
use crate::state::site::Site;
use crate::state::thread::Thread;
use crate::state::writers::{self, WriteContext};

/// More hooked calls than a parent makes between asking for a child and starting it.
const CALLS_BEFORE_SPAWN: u16 = 1000;

/// Who is running on a thread's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Thread,
    /// A child that shares its parent's memory until it executes a program or exits.
    VforkChild,
}

#[inline(never)]
pub fn fire(probe: Probe, argument: u64, site: &Site, entry: &mut Entry, caller: Caller) {
    let thread = Thread::current();
    let slot = entry.return_slot();
    let [first, second, third, fourth, fifth, ..] = entry.registers.arguments;
    let exec = |directory, path, arguments, environment, flags| {
        exec::follow(&Exec { directory, path, arguments, environment, flags }, slot, caller);
    };
    match probe {
        Probe::Exec => exec(libc::AT_FDCWD as usize, first, second, third, 0),
        Probe::ExecAt => exec(first, second, third, fourth, fifth),
        // The function turns these down itself.
        Probe::ExecDescriptor if (first as i32) < 0 || second == 0 || third == 0 => {}
        Probe::ExecDescriptor => exec(first, c"".as_ptr() as usize, second, third, libc::AT_EMPTY_PATH as usize),
        Probe::Remap => {
            if remap::is_any_call(argument as usize) {
                system_calls::before(first as i64, [second, third, fourth], slot, caller);
                if let Some(call) = WaitCall::of_system_call(first as i64).filter(|_| caller == Caller::Thread) {
                    stalls::on_entry(call, 1, entry);
                }
            }
            remap::intercept(argument as usize, entry);
        }
        Probe::SystemCall => system_calls::before(argument as i64, [first, second, third], slot, caller),
        Probe::SignalCondvar => wakes::before(Waking::Condvar, first, caller),
        Probe::PostSemaphore => wakes::before(Waking::Semaphore, first, caller),
        Probe::UnlockRwlock => wakes::before(Waking::Rwlock, first, caller),
        Probe::ProcessExit if caller == Caller::VforkChild => thread.expect_vfork_child(1),
        _ if caller == Caller::VforkChild => {}
        Probe::Allocate => allocations::count(thread, AllocatorKind::from_word(argument), site.entry as usize, entry),
        _ => fire_in_thread(thread, probe, argument, entry),
    }
}

/// The probes that concern the thread's own records, which a vfork child leaves alone.
fn fire_in_thread(thread: &'static Thread, probe: Probe, argument: u64, entry: &mut Entry) {
    let slot = entry.return_slot();
    let [first, second, third, ..] = entry.registers.arguments;
    let in_each_recording = |work: &mut dyn FnMut(&mut WriteContext)| {
        if let Some(mut guard) = thread.lock_writers(slot) {
            guard.each(work);
        }
    };
    let jump = |landing: usize, work: fn(&mut WriteContext, usize, usize)| {
        thread.unlock_if_jumped_over(landing);
        stalls::on_jump(slot);
        in_each_recording(&mut |context| {
            work(context, slot, landing);
            span_calls::forget_jumped_over(context, slot..landing);
        });
    };
    match probe {
        // SAFETY: the controller gave `_setjmp` of the same C library.
        Probe::LongJump => match thread.call_out(|| unsafe { PointerGuard::learn(argument as usize) }) {
            // SAFETY: the function's first argument is a `jmp_buf`, which it is about to read itself.
            Some(guard) => jump(unsafe { guard.landing(first) }, stacks::jump),
            None => in_each_recording(&mut |context| stacks::give_up_open_calls(context, Untimed::StackSwitch)),
        },
        // SAFETY: the function's first argument is a `ucontext_t`, which it is about to read itself.
        Probe::SetContext => jump(unsafe { jumps::context_landing(first) }, stacks::jump),
        Probe::SwapContext => {
            // SAFETY: the function's second argument is a `ucontext_t`, which it is about to read itself.
            let landing = unsafe { jumps::context_landing(second) };
            in_each_recording(&mut |context| stacks::switch(context, slot + size_of::<usize>(), landing));
        }
        Probe::LandingPad => {
            // SAFETY: the controller gave `_Unwind_GetCFA` of the same unwinder, which takes the same context.
            let frame_address = unsafe { core::mem::transmute::<u64, extern "C" fn(usize) -> usize>(argument) };
            jump(thread.call_out(|| frame_address(first)), stacks::land);
        }
        Probe::ThreadExit => in_each_recording(&mut |context| stacks::unwind(context, |_| true)),
        Probe::ThreadEnd => end_thread(thread, slot),
        Probe::ProcessExit => {
            stalls::on_exit(slot);
            thread.is_ending.set(true);
            in_each_recording(&mut |context| context.writer.block().ended.set(context.recording.now()));
        }
        Probe::LooksAtCaller => {
            // A hooked function that jumps here passes on its gate, which would be taken for the caller.
            if let Some(gate) = Gate::containing(entry.return_address) {
                entry.return_address = gate.return_address();
                in_each_recording(&mut |context| stacks::bypass_gate(context, slot));
            }
        }
        Probe::Clone if third as i32 & (libc::CLONE_VM | libc::CLONE_SETTLS) != libc::CLONE_VM => {}
        Probe::Spawn | Probe::Clone => {
            // The child must not be the first to notice an earlier fork, or it would take the process for itself.
            process::epoch();
            thread.expect_vfork_child(CALLS_BEFORE_SPAWN);
        }
        Probe::ModulesChanged => conversation::report_modules(),
        Probe::Python => python::on_probe(),
        Probe::None
        | Probe::NoteCaller
        | Probe::Allocate
        | Probe::Exec
        | Probe::ExecAt
        | Probe::ExecDescriptor
        | Probe::Remap
        | Probe::Wait
        | Probe::SystemCall
        | Probe::SignalCondvar
        | Probe::PostSemaphore
        | Probe::UnlockRwlock => {}
    }
}

/// `exit` passes this probe too, with its callers still open above it.
// Inlined, it would more than double the stack frame that all probes share.
#[inline(never)]
fn end_thread(thread: &'static Thread, slot: usize) {
    stalls::on_exit(slot);
    let Some(mut guard) = thread.lock_writers(slot) else { return };
    guard.each(|context| {
        stacks::unwind(context, |left| left < slot);
        writers::note_name(context.writer);
    });
    thread.is_ending.set(jumps::thread_stack().is_some());
}
