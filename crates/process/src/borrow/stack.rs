//! Unwinds a stopped thread's stack.

use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use slowcall_control::{GlibcLibrary, Loaded};
use slowcall_intercept::gates;
use slowcall_symbols::{FileAddress, RuntimeAddress, UnwindRegisters};

use super::target::Target;
use crate::arch::code::SIGNAL_TRAMPOLINE;
use crate::arch::{CodePosition, signal_frame};
use crate::glibc::allocator;
use crate::ptrace::Stopped;

const MOST_FRAMES: usize = 1000;

pub struct Frame {
    pub module: Loaded,
    /// In the module's file.
    pub address: u64,
    /// Where it is by a signal or our stop, and not by making a call.
    pub is_interrupted: bool,
    /// The address of its return address, if that is on the stack.
    pub return_location: Option<u64>,
}

impl Frame {
    pub fn is_in_libc(&self) -> bool {
        GlibcLibrary::of(&self.module.object.module).is_some_and(GlibcLibrary::has_waits)
    }

    /// The agent's gates are on the stack of every hooked call, but only its own work matters.
    pub fn is_agent_at_work(&self) -> bool {
        let is_gate = !self.is_interrupted && (self.address + 1) as usize % gates::SIZE == gates::CALL_END;
        self.module.object.is_agent() && !is_gate && !self.is_running_python()
    }

    /// On Python 3.11, the agent's frame evaluator is on the stack of chosen calls as a gate is.
    fn is_running_python(&self) -> bool {
        let section = self.module.object.module.section(slowcall_protocol::evaluator_section!());
        !self.is_interrupted
            && section.is_some_and(|(start, code)| self.address.wrapping_sub(start) < code.len() as u64)
    }

    pub fn is_in_allocator(&self) -> bool {
        allocator::is_in(self.module.object) && allocator::reaches(self.module.object, self.address)
    }

    /// A function that calls nothing can't wait for a lock, and so takes none.
    pub fn is_leaf(&self) -> bool {
        let callees = self.module.object.study(|planner| planner.callees(self.address));
        callees.calls.is_empty() && callees.slots.is_empty()
    }
}

#[derive(Default)]
pub struct Stack {
    /// The innermost first.
    pub frames: Vec<Frame>,
    /// Whether a handler is running on the thread's signal stack.
    pub uses_signal_stack: bool,
}

/// Unwinds through signal handlers, as far as there is unwind information.
pub fn unwind(target: &Target, thread: &Stopped, innermost: CodePosition) -> Stack {
    let read = |address: u64| thread.read_word(address);
    let mut next = Some(interrupted_at(innermost));
    let mut is_interrupted = true;
    let mut stack = Stack::default();
    for _ in 0..MOST_FRAMES {
        let Some(state) = next else { break };
        let address = state.return_address.wrapping_sub(1);
        if !is_interrupted && is_signal_trampoline(target, state.return_address) {
            let context = signal_frame::context_at(state.stack_pointer);
            stack.uses_signal_stack |= is_on_signal_stack(thread, context);
            next = signal_frame::interrupted_position(context, read).map(interrupted_at);
            is_interrupted = true;
            continue;
        }
        let Some(index) = target.modules.index_at(address) else { break };
        let module = target.modules.0[index];
        let address = address.wrapping_sub(module.bias);
        next = module.object.module.unwind(address, state, read);
        let stack_pointer = RuntimeAddress(state.stack_pointer);
        let saved_at = module.object.module.return_slot(FileAddress(address), stack_pointer, state.frame_pointer);
        // A signature may happen to be all zeros, so the word itself can't tell whether it may be replaced.
        let saved_at = saved_at.filter(|_| !module.object.module.signs_return_address(address));
        let return_location = next.and(saved_at).map(|location| location.0);
        stack.frames.push(Frame { module, address, is_interrupted, return_location });
        is_interrupted = false;
    }
    stack
}

/// Unwinding looks at the byte before a return address, so an interrupted instruction poses as ending one byte in.
fn interrupted_at(position: CodePosition) -> UnwindRegisters {
    UnwindRegisters {
        return_address: position.instruction_pointer.wrapping_add(1),
        stack_pointer: position.stack_pointer,
        frame_pointer: Some(position.frame_pointer),
        link_register: position.link_register,
    }
}

/// Whether the `ucontext_t` at `context` lies within the signal stack that it describes.
fn is_on_signal_stack(thread: &Stopped, context: u64) -> bool {
    let described = thread.read(context + offset_of!(libc::ucontext_t, uc_stack) as u64);
    described.is_some_and(|[start, _flags, len]| context.wrapping_sub(start) < len)
}

/// Before glibc 2.34 libpthread has a trampoline of its own, so this goes by the code.
fn is_signal_trampoline(target: &Target, address: u64) -> bool {
    let mut code = [0; SIGNAL_TRAMPOLINE.len()];
    target.memory.read_exact_at(&mut code, address).is_ok() && code == SIGNAL_TRAMPOLINE
}
