//! Judges from a stopped thread's stack whether it can be borrowed.
//!
//! For a command it must only be outside the agent. For `dlopen` it must also be outside the allocator, the loader, and
//! those parts of the C library that may hold their locks.

use crate::arch::traced;
use crate::inject::injection::SPARE_LEN;
use crate::ptrace::continuation;
use crate::ptrace::stopped::Stopped;
use libc::user_regs_struct;
use slowcall_control::Loaded;
use slowcall_intercept::gates;
use slowcall_symbols::UnwindRegisters;

use super::Remote;
use super::allocator;
use super::borrow::Need;

const MOST_FRAMES: usize = 1000;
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

struct Frame {
    module: Loaded,
    /// In the module's file.
    address: u64,
    /// Where it is by a signal or our stop, and not by making a call.
    is_interrupted: bool,
    /// The address of its return address.
    return_slot: Option<u64>,
}

impl Frame {
    fn is_in_libc(&self) -> bool {
        self.module.object.module.soname().is_some_and(|name| ["libc.so.6", "libpthread.so.0"].contains(&name))
    }

    /// The agent's gates are on the stack of every hooked call, but only its own work matters.
    fn is_agent_at_work(&self) -> bool {
        let is_gate = !self.is_interrupted && (self.address + 1) as usize % gates::SIZE == gates::CALL_END;
        self.module.object.is_agent() && !is_gate
    }

    fn is_in_allocator(&self) -> bool {
        allocator::is_in(self.module.object) && allocator::reaches(self.module.object, self.address)
    }

    /// A function that calls nothing can't wait for a lock, and so takes none.
    fn is_leaf(&self) -> bool {
        let callees = self.module.object.study(|planner| planner.callees(self.address));
        callees.calls.is_empty() && callees.slots.is_empty()
    }
}

pub fn judge(remote: &Remote, thread: &Stopped, need: Need) -> Verdict {
    let Ok(stopped) = thread.registers() else { return Verdict::Unsafe };
    let registers = continuation::program_registers(&remote.tracee, thread, &stopped).unwrap_or(stopped);
    let thread_pointer = traced::thread_pointer(&registers);
    let is_in_spare_code = |&start: &u64| traced::next_instruction(&registers).wrapping_sub(start) < SPARE_LEN as u64;
    // A thread that the C library did not make may have no TLS.
    if thread.read(thread_pointer) != Some([thread_pointer]) || remote.spare.iter().any(is_in_spare_code) {
        return Verdict::Unsafe;
    }
    let frames = unwind(remote, thread, &registers);
    if frames.iter().any(Frame::is_agent_at_work) {
        return Verdict::Unsafe;
    }
    if need == Need::Loader { judge_for_loader(remote, thread, &frames, &stopped) } else { Verdict::Safe }
}

fn judge_for_loader(remote: &Remote, thread: &Stopped, frames: &[Frame], registers: &user_regs_struct) -> Verdict {
    if frames.iter().any(|frame| frame.module.object.module.is_loader()) {
        return Verdict::Unsafe;
    }
    let innermost_in_libc = frames.iter().take_while(|frame| frame.is_in_libc()).count();
    let is_idle = is_idle(registers, innermost_in_libc);
    // Much of the C library is reached from its allocator, so there only the call from outside counts.
    let is_allocating = |(index, frame): &(usize, &Frame)| match frame.is_in_libc() {
        true => !is_idle && index + 1 == innermost_in_libc && frame.is_in_allocator(),
        false => frame.is_in_allocator(),
    };
    if let Some((_, outermost)) = frames.iter().enumerate().rfind(is_allocating) {
        // A gate finds its call by the return address.
        let is_plain = |&slot: &u64| {
            let caller = thread.read(slot).and_then(|[address]| remote.modules.index_at(address));
            caller.is_some_and(|index| !remote.modules.0[index].object.is_agent())
        };
        let slot = outermost.return_slot.filter(|_| !traced::will_restart(registers)).filter(is_plain);
        return slot.map_or(Verdict::Unsafe, Verdict::InAllocator);
    }

    let mut verdict = Verdict::Safe;
    let starting = frames.len().saturating_sub(STARTING_FRAMES);
    for (index, frame) in frames.iter().enumerate() {
        let object = frame.module.object;
        if !frame.is_in_libc() {
            let is_suspect =
                || !is_idle || object.module.soname().is_some() || allocator::is_named_at(object, frame.address);
            if allocator::is_in(object) && is_suspect() {
                verdict = Verdict::Likely;
            }
        } else if index < innermost_in_libc && is_idle {
            // It waits on the program's behalf.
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

/// Whether the thread is in a system call that the program asked for, rather than one within the C library's own work.
fn is_idle(registers: &user_regs_struct, frames_in_libc: usize) -> bool {
    let call = crate::arch::traced::system_call(registers);
    match call.number {
        ..0 => false,
        // The library takes its own locks with the plain operation, and waits for conditions with another.
        libc::SYS_futex if call.arguments[1] as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT => frames_in_libc <= 1,
        libc::SYS_clone | libc::SYS_clone3 | libc::SYS_fork | libc::SYS_vfork => false,
        libc::SYS_futex => traced::will_restart(registers),
        _ => traced::will_restart(registers) || frames_in_libc == 1,
    }
}

/// The innermost frame first, through signal handlers, as far as there is unwind information.
fn unwind(remote: &Remote, thread: &Stopped, registers: &user_regs_struct) -> Vec<Frame> {
    let read = |address: u64| thread.read(address).map(|[word]| word);
    let interrupted_at = |[next, stack_pointer, frame_pointer]: [u64; 3]| UnwindRegisters {
        return_address: next.wrapping_add(1),
        stack_pointer,
        frame_pointer: Some(frame_pointer),
    };
    let innermost = [traced::next_instruction, traced::stack_pointer, traced::frame_pointer].map(|get| get(registers));
    let mut next = Some(interrupted_at(innermost));
    let mut is_interrupted = true;
    let mut frames = Vec::new();
    for _ in 0..MOST_FRAMES {
        let Some(state) = next else { break };
        let address = state.return_address.wrapping_sub(1);
        if !is_interrupted && remote.is_signal_trampoline(state.return_address) {
            next = traced::interrupted_by_signal(state.stack_pointer, read).map(interrupted_at);
            is_interrupted = true;
            continue;
        }
        let Some(index) = remote.modules.index_at(address) else { break };
        let module = remote.modules.0[index];
        let address = address.wrapping_sub(module.bias);
        next = module.object.module.unwind(address, state, read);
        let return_slot = next.map(|caller| caller.stack_pointer - size_of::<u64>() as u64);
        frames.push(Frame { module, address, is_interrupted, return_slot });
        is_interrupted = false;
    }
    frames
}
