//! What the agent does on the events that it watches for.

use slowcall_intercept::gates::Gate;
use slowcall_intercept::pointer_guard::PointerGuard;
use slowcall_intercept::stubs::Entry;
use slowcall_intercept::{jumps, sys};
use slowcall_protocol::{MALLOC_BYTES, MALLOCS, Probe};
use slowcall_record::layout::Untimed;

use crate::exec::{self, Exec};
use crate::restrictions::Restriction;
use crate::thread::{self, Thread, WriteContext};
use crate::x86_64::fast::Stubs;
use crate::{known_pages, process, stacks, supervisor};

/// More hooked calls than a parent makes between asking for a child and starting it.
const CALLS_BEFORE_SPAWN: u16 = 1000;

/// `is_borrowed` says that the caller is a child in its parent's memory.
#[inline(never)]
pub fn fire(probe: Probe, argument: u64, entry: &mut Entry, is_borrowed: bool) {
    let (thread, slot) = (Thread::current(), entry.slot());
    let [first, second, third, fourth, fifth, _] = entry.registers.arguments;
    let in_each_recording =
        |work: &mut dyn FnMut(&mut WriteContext)| thread.hold(slot).map(|mut guard| guard.each(work));
    let jump = |landing: usize, work: fn(&mut WriteContext, usize, usize)| {
        thread.leave_user_behind(landing);
        in_each_recording(&mut |context| work(context, slot, landing));
    };
    let at_cwd = libc::AT_FDCWD as usize;
    let exec = |directory, path, arguments, environment, flags| {
        exec::follow(&Exec { directory, path, arguments, environment, flags }, slot, is_borrowed);
    };
    match probe {
        Probe::Exec => exec(at_cwd, first, second, third, 0),
        Probe::ExecAt => exec(first, second, third, fourth, fifth),
        // The function turns these down itself.
        Probe::ExecDescriptor if (first as i32) < 0 || second == 0 || third == 0 => {}
        Probe::ExecDescriptor => exec(first, c"".as_ptr() as usize, second, third, libc::AT_EMPTY_PATH as usize),
        Probe::ProcessExit if is_borrowed => thread.expect_borrower(1),
        Probe::Remap => {
            if known_pages::is_any_call(argument as usize) {
                before_system_call(first as i64, [second, third, fourth], slot, is_borrowed);
            }
            known_pages::intercept(argument as usize, entry);
        }
        Probe::SystemCall => before_system_call(argument as i64, [first, second, third], slot, is_borrowed),
        _ if is_borrowed => {}
        Probe::None => {}
        // SAFETY: the controller gave `_setjmp` of the same C library.
        Probe::LongJump => match thread.call_out(|| unsafe { PointerGuard::learn(argument as usize) }) {
            // SAFETY: the function's first argument is a `jmp_buf`, which it is about to read itself.
            Some(guard) => jump(unsafe { guard.landing(first) }, stacks::jump),
            None => drop(in_each_recording(&mut |context| stacks::give_up_open_calls(context, Untimed::StackSwitch))),
        },
        // SAFETY: the function's first argument is a `ucontext_t`, which it is about to read itself.
        Probe::SetContext => jump(unsafe { jumps::context_landing(first) }, stacks::jump),
        Probe::SwapContext => {
            // SAFETY: as above, for its second argument.
            let landing = unsafe { jumps::context_landing(second) };
            in_each_recording(&mut |context| stacks::switch(context, slot + size_of::<usize>(), landing));
        }
        Probe::LandingPad => {
            // SAFETY: the controller gave `_Unwind_GetCFA` of the same unwinder, which takes the same context.
            let frame_address = unsafe { core::mem::transmute::<u64, extern "C" fn(usize) -> usize>(argument) };
            jump(thread.call_out(|| frame_address(first)), stacks::land);
        }
        Probe::ThreadExit => drop(in_each_recording(&mut |context| stacks::unwind(context, |_| true))),
        Probe::ThreadEnd => end_thread(thread, slot),
        Probe::ProcessExit => {
            thread.is_ending.set(true);
            in_each_recording(&mut |context| context.writer.block().ended.set(context.recording.now()));
        }
        Probe::LooksAtCaller => {
            // A hooked function that jumps here passes on its gate, which would be taken for the caller.
            if let Some(gate) = Gate::containing::<Stubs>(entry.return_address) {
                entry.return_address = gate.return_address();
                in_each_recording(&mut |context| stacks::bypass_gate(context, slot));
            }
        }
        Probe::Clone if third as i32 & (libc::CLONE_VM | libc::CLONE_SETTLS) != libc::CLONE_VM => {}
        Probe::Spawn | Probe::Clone => {
            // The child must not be the first to notice an earlier fork, or it would take the process for itself.
            process::epoch();
            thread.expect_borrower(CALLS_BEFORE_SPAWN);
        }
        Probe::ModulesChanged => supervisor::report_modules(),
        Probe::Allocate | Probe::Reallocate => count_allocation(thread, probe, argument, entry),
    }
}

fn before_system_call(number: i64, arguments: [usize; 3], slot: usize, is_borrowed: bool) {
    let thread = Thread::current();
    if number == libc::SYS_sigaltstack && !is_borrowed {
        note_signal_stack(thread, arguments[0], slot);
    }
    let Some(restriction) = Restriction::made_by(number, arguments) else { return };
    if restriction.takes_counter() {
        if !is_borrowed && let Some(mut guard) = thread.hold(slot) {
            guard.each(|context| stacks::give_up_open_calls(context, Untimed::NoClock));
        }
        thread.lose_clock();
    }
    restriction.obey();
}

fn note_signal_stack(thread: &'static Thread, address: usize, slot: usize) {
    // Holding the thread has it learn its own stack, and the signal stack that it had before.
    drop(thread.hold(slot));
    let on_stack = slot..thread.stack().readable_end(slot);
    let is_readable = |byte| on_stack.contains(&byte) || (!process::avoids_syscalls() && sys::is_readable(byte));
    if address != 0 && is_readable(address) && is_readable(address.wrapping_add(size_of::<libc::stack_t>() - 1)) {
        // SAFETY: both ends have been found readable, and any bytes are a valid value.
        thread.stack().note_signal_stack(&unsafe { (address as *const libc::stack_t).read_unaligned() });
    }
}

/// `exit` passes this probe too, with its callers still open above it.
fn end_thread(thread: &'static Thread, slot: usize) {
    let Some(mut guard) = thread.hold(slot) else { return };
    guard.each(|context| {
        stacks::unwind(context, |left| left < slot);
        thread::note_name(context.writer);
    });
    thread.is_ending.set(jumps::thread_stack().is_some());
}

fn count_allocation(thread: &Thread, probe: Probe, size_arguments: u64, entry: &Entry) {
    let gate = Gate::containing::<Stubs>(entry.return_address);
    let caller = [entry.slot(), gate.map_or(entry.return_address, Gate::return_address)];
    let is_realloc = probe == Probe::Reallocate;
    if thread.last_realloc.replace(if is_realloc { caller } else { [0; 2] }) == caller && !is_realloc {
        return;
    }
    let factors = entry.registers.arguments.iter().enumerate().filter(|(index, _)| size_arguments & 1 << index != 0);
    let bytes = factors.fold(1u64, |product, (_, &factor)| product.saturating_mul(factor as u64));
    for (counter, amount) in [(&thread.counters[MALLOCS], 1), (&thread.counters[MALLOC_BYTES], bytes)] {
        counter.set(counter.get().wrapping_add(amount));
    }
}
