//! Judges from a stopped thread's stack whether it can be borrowed.
//!
//! For a command it must only be outside the agent. For `dlopen` it must also be outside the allocator, the loader, and
//! those parts of the C library that may hold their locks.

use super::stack::{Frame, Stack, unwind};
use super::target::Target;
use crate::arch::Registers;
use crate::arch::syscalls::FORKS;
use crate::glibc::{ID_CHANGE_SIGNAL, Need, allocator, is_signal_safe};
use crate::ptrace::{Stopped, signal_bit};

/// The C library's frames below `main` or a thread's function.
const STARTING_FRAMES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Safe,
    /// Nothing speaks against it, but a better thread or moment is worth a short wait.
    Likely,
    /// It is running in the allocator, and leaves that through the return address at this address.
    InAllocator(u64),
    Unsafe,
}

pub fn judge(target: &Target, thread: &Stopped, need: Need) -> Verdict {
    let Ok(stopped) = thread.registers() else { return Verdict::Unsafe };
    let registers = target.tracee.program_registers(thread, &stopped);
    if !registers.has_tls(|address| thread.read_word(address))
        || target.padding.contains(registers.instruction_pointer())
    {
        return Verdict::Unsafe;
    }
    let Stack { frames, uses_signal_stack } = unwind(target, thread, registers.position());
    if frames.iter().any(Frame::is_agent_at_work) {
        return Verdict::Unsafe;
    }
    if need != Need::Loader {
        return Verdict::Safe;
    }
    // Once the thread is on our stack, the kernel takes its signal stack to be free for the handler of an id change.
    if uses_signal_stack && target.process.threads().len() > 1 {
        return Verdict::Unsafe;
    }
    let blocks_id_changes = thread.signal_mask().is_ok_and(|mask| mask & signal_bit(ID_CHANGE_SIGNAL) != 0);
    match judge_for_loader(target, thread, &frames, &stopped) {
        Verdict::Safe if blocks_id_changes => Verdict::Likely,
        verdict => verdict,
    }
}

fn judge_for_loader(target: &Target, thread: &Stopped, frames: &[Frame], registers: &Registers) -> Verdict {
    if frames.iter().any(|frame| frame.module.object.module.is_loader()) {
        return Verdict::Unsafe;
    }
    let innermost_in_libc = frames_of_libc_call(frames);
    let is_idle = is_idle(registers, innermost_in_libc);
    // Much of the C library is reached from its allocator, so there only the call from outside counts.
    let is_allocating = |(index, frame): &(usize, &Frame)| match frame.is_in_libc() {
        true => !is_idle && index + 1 == innermost_in_libc && frame.is_in_allocator(),
        false => frame.is_in_allocator(),
    };
    if let Some((_, outermost)) = frames.iter().enumerate().rfind(is_allocating) {
        // A gate finds its call by the return address.
        let is_plain = |&location: &u64| {
            let caller = thread.read_word(location).and_then(|address| target.modules.index_at(address));
            caller.is_some_and(|index| !target.modules.0[index].object.is_agent())
        };
        let location = outermost.return_location.filter(|_| !registers.will_restart()).filter(is_plain);
        return location.map_or(Verdict::Unsafe, Verdict::InAllocator);
    }

    let mut verdict = Verdict::Safe;
    let starting = frames.len().saturating_sub(STARTING_FRAMES);
    let mut lock_free = 0..0;
    for (index, frame) in frames.iter().enumerate() {
        if frame.is_interrupted && index > 0 {
            lock_free = index..index + signal_safe_frames(&frames[index..]);
        }
        let object = frame.module.object;
        if !frame.is_in_libc() {
            let is_suspect =
                || !is_idle || object.module.soname().is_some() || allocator::is_named_at(object, frame.address);
            if allocator::is_in(object) && is_suspect() {
                verdict = Verdict::Likely;
            }
        } else if index < innermost_in_libc && is_idle {
            // It waits on the program's behalf.
        } else if lock_free.contains(&index) {
            // A server that forks in a signal handler has children that run on top of these frames for good.
        } else if frame.is_interrupted {
            let is_called_by_program = frames.get(index + 1).is_some_and(|caller| !caller.is_in_libc());
            if !is_called_by_program || !frame.is_leaf() || frame.is_in_allocator() {
                return Verdict::Unsafe;
            }
        } else if index < starting {
            // The library has called back into the program, which from `fork` it does with the allocator locked.
            if !is_idle {
                return Verdict::Unsafe;
            }
            verdict = Verdict::Likely;
        }
    }
    verdict
}

/// How many of the innermost frames belong to one call of the C library.
///
/// A signal handler that ends in a tail call has no frame, so the next ones may be those of the call that it interrupted.
fn frames_of_libc_call(frames: &[Frame]) -> usize {
    let is_part = |(index, frame): &(usize, &Frame)| frame.is_in_libc() && (*index == 0 || !frame.is_interrupted);
    frames.iter().enumerate().take_while(is_part).count()
}

/// How many of the innermost frames are those of a call by the program to a function of the C library that takes no lock.
fn signal_safe_frames(frames: &[Frame]) -> usize {
    let count = frames_of_libc_call(frames);
    let is_called_by_program = count < frames.len();
    let is_safe = |entry: &Frame| is_signal_safe(entry.module.object, entry.address);
    if is_called_by_program && frames[..count].last().is_some_and(is_safe) { count } else { 0 }
}

/// Whether the thread is in a system call that the program asked for, rather than one within the C library's own work.
fn is_idle(registers: &Registers, frames_in_libc: usize) -> bool {
    let call = registers.system_call();
    match call.number {
        ..0 => false,
        // The library takes its own locks with the plain operation, and waits for conditions with another.
        libc::SYS_futex if call.arguments[1] as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT => frames_in_libc <= 1,
        number if FORKS.contains(&number) => false,
        libc::SYS_futex => registers.will_restart(),
        _ => registers.will_restart() || frames_in_libc == 1,
    }
}
