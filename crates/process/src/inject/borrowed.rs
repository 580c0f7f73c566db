//! Makes a stopped thread call functions, and then go on as if nothing had happened.
//!
//! Nothing is written to the thread's stack, which may be tiny. The thread first maps a workspace:
//!
//! ```text
//! low   stack │ signal context │ extended state │ buffer   high
//! ```
//!
//! Each call ends in an `rt_sigreturn` on that context, and the system calls that map and unmap the workspace are
//! followed by instructions that restore the registers. So if the tracer dies at any point, the thread restores itself.
//! Otherwise the tracer holds the thread at the entry of `rt_sigreturn`, turns that into the next call, and at last
//! restores the thread through ptrace, which also keeps an interrupted sleep's remaining time.

use std::io;

use slowcall_intercept::seccomp::SystemCall;

use super::context::ThreadContext;
use super::spare_code::SpareCode;
use super::stepping::{error_of, interrupt_at_exit, reveal_remainder, step};
use super::supervise::{Call, Ending, FailedCall, Outcome, Supervision};
use crate::arch::{ExtendedState, Registers, Routine, SHADOW_STACK, call_routine, code, signal_frame};
use crate::ptrace::{FAULT_SIGNALS, Stop, Stopped, signal_bit};
use crate::sys::{Errno, PAGE};

/// Offsets in the workspace.
const SIGNAL_CONTEXT_AT: u64 = 256 << 10;
const STATE_AT: u64 = SIGNAL_CONTEXT_AT + signal_frame::CONTEXT_ROOM as u64;
const BUFFER_AT: u64 = STATE_AT + ExtendedState::ROOM as u64;

/// Where the borrowed thread is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Position {
    /// At the exit of the `mmap` of its workspace.
    Mapped,
    /// At the entry of `rt_sigreturn`.
    Returning,
    /// In a call, which it will finish by itself.
    Calling,
}

/// What a thread gets back.
struct SavedState {
    registers: Registers,
    extended: ExtendedState,
    signal_mask: u64,
    errno_at: u64,
    errno: [u8; 4],
}

impl SavedState {
    fn of(thread: &Stopped, context: &ThreadContext) -> io::Result<Self> {
        let registers = thread.registers()?;
        let too_many = || io::Error::other("this CPU has more registers than slowcall can save; use `slowcall run`");
        let extended = ExtendedState::read(thread)?.ok_or_else(too_many)?;
        let errno_at = registers.thread_pointer().wrapping_add(context.errno_offset);
        let mut errno = [0; 4];
        context.tracee.memory.read_at(errno_at, &mut errno)?;
        Ok(Self { registers, extended, signal_mask: thread.signal_mask()?, errno_at, errno })
    }

    /// Writes the signal frame from which the thread can restore itself.
    fn write_frame(&self, thread: &Stopped, workspace: u64) -> Result<(), Errno> {
        let state_at = workspace + STATE_AT;
        thread.write(state_at, &self.extended.in_frame())?;
        thread.write(workspace + SIGNAL_CONTEXT_AT, &signal_frame::context(&self.registers, state_at, self.signal_mask))
    }
}

/// A thread that is ours to call functions on. Dropping it gives it back.
pub struct Borrowed<'a> {
    thread: Stopped,
    context: ThreadContext<'a>,
    saved: SavedState,
    harmless_call: i64,
    /// A [`code::system_call_stub`], for mapping and unmapping the workspace.
    stub: SpareCode,
    /// A copy of [`call_routine::code`].
    routine: SpareCode,
    workspace: u64,
    workspace_len: u64,
    position: Position,
    failures: Vec<FailedCall>,
}

impl<'a> Borrowed<'a> {
    /// `thread` must be in a [`Stop::Interrupted`] from `Tracee::wait`. It fails with `EAGAIN` if a signal comes first.
    pub fn new(mut thread: Stopped, context: ThreadContext<'a>, buffer_len: usize) -> io::Result<Self> {
        let ThreadContext { tracee, padding, .. } = context;
        if thread.has_shadow_stack() {
            return Err(io::Error::other(format!("it has {SHADOW_STACK}, which rules out calling into it")));
        }
        if (context.allows)(&SystemCall { number: libc::SYS_restart_syscall, ..SystemCall::default() }) {
            reveal_remainder(&mut thread)?;
        }
        let saved = SavedState::of(&thread, &context)?;
        let workspace_len = BUFFER_AT + buffer_len.next_multiple_of(PAGE) as u64;
        let map = map_call(padding.stub, workspace_len);
        context.require("mmap", &map)?;
        context.require("munmap", &SystemCall { number: libc::SYS_munmap, ..map })?;
        let harmless_call = context.harmless_call()?;

        let routine = SpareCode::write(tracee, &thread, padding.call_routine, call_routine::code())?;
        let stub = SpareCode::write(tracee, &thread, padding.stub, &code::system_call_stub(&saved.registers))?;
        let workspace = match map_workspace(&mut thread, map, &saved.registers) {
            Ok(address) => address,
            Err(error) => {
                thread.set_registers(&saved.registers)?;
                stub.erase(tracee, &thread)?;
                routine.erase(tracee, &thread)?;
                return Err(error);
            }
        };
        let borrowed = Self {
            thread,
            context,
            saved,
            harmless_call,
            stub,
            routine,
            workspace,
            workspace_len,
            position: Position::Mapped,
            failures: Vec::new(),
        };
        borrowed.saved.write_frame(&borrowed.thread, workspace)?;
        Ok(borrowed)
    }

    /// The address of the bytes that were asked for.
    pub fn buffer(&self) -> u64 {
        self.workspace + BUFFER_AT
    }

    /// The thread, for reading and writing memory.
    pub fn thread(&self) -> &Stopped {
        &self.thread
    }

    /// The system calls that failed in the latest call.
    pub fn failures(&self) -> &[FailedCall] {
        &self.failures
    }

    /// Calls a function with signals blocked and every protection key allowed.
    pub fn call(&mut self, call: Call) -> io::Result<Outcome> {
        let routine = Routine {
            address: self.routine.address,
            context: self.workspace + SIGNAL_CONTEXT_AT,
            registers: self.saved.registers,
        };
        self.enter_routine(routine.calling(call.function, call.arguments, call.locks), self.mask_for(&call))?;
        self.failures.clear();
        let mut supervision = Supervision {
            thread: &mut self.thread,
            routine,
            allows: self.context.allows,
            harmless_call: self.harmless_call,
            failures: &mut self.failures,
        };
        let ending = supervision.run(call)?;
        self.position = Position::Returning;
        match ending {
            Ending::Regular(outcome) => Ok(outcome),
            Ending::Faulted(at) => Err(io::Error::other(format!(
                "a call into it faulted at {at:#x} and was abandoned. Its thread goes on, but the call may have left its allocator or loader locked; restart it when you can"
            ))),
        }
    }

    /// The signals to block during a call.
    fn mask_for(&self, call: &Call) -> u64 {
        let all_but_faults = FAULT_SIGNALS.into_iter().fold(u64::MAX, |mask, signal| mask & !signal_bit(signal));
        let allowed = call.allowed_signal.map_or(0, signal_bit) & !self.saved.signal_mask;
        all_but_faults & !allowed
    }

    fn enter_routine(&mut self, mut registers: Registers, mask: u64) -> io::Result<()> {
        match self.position {
            Position::Mapped => {
                self.thread.set_registers(&registers)?;
                self.position = Position::Calling;
                self.thread.set_signal_mask(mask)?;
                if let Some(state) = self.saved.extended.with_all_keys() {
                    state.write(&self.thread)?;
                }
            }
            Position::Returning => {
                registers.set_system_call_number(self.harmless_call);
                self.thread.set_registers(&registers)?;
                self.position = Position::Calling;
                self.thread.set_signal_mask(mask)?;
                step(&mut self.thread)?;
            }
            Position::Calling => return Err(Errno(libc::ETIMEDOUT).into()),
        }
        Ok(())
    }

    fn give_back(&mut self) -> io::Result<()> {
        if self.position == Position::Mapped {
            self.call(Call::default())?;
        }
        if self.position != Position::Returning {
            return Ok(());
        }
        let tracee = self.context.tracee;
        let saved = &self.saved;
        tracee.write_code(Some(&self.thread), saved.errno_at, &saved.errno)?;
        saved.extended.write(&self.thread)?;
        self.thread.set_signal_mask(saved.signal_mask)?;
        let unmap = SystemCall {
            number: libc::SYS_munmap,
            arguments: [self.workspace, self.workspace_len, 0, 0, 0, 0],
            address: code::system_call_address(self.stub.address),
        };
        self.thread.set_registers(&saved.registers.in_system_call(unmap))?;
        step(&mut self.thread)?;
        interrupt_at_exit(&mut self.thread)?;
        self.thread.set_registers(&saved.registers)?;
        self.stub.erase(tracee, &self.thread)?;
        self.routine.erase(tracee, &self.thread)
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        // Wherever this fails, the thread restores itself.
        let _ = self.give_back();
    }
}

/// The system call with which the stub at `stub` maps a workspace.
fn map_call(stub: u64, len: u64) -> SystemCall {
    const NO_FILE: u64 = u64::MAX;
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as u64;
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
    let arguments = [0, len, protection, flags, NO_FILE, 0];
    SystemCall { number: libc::SYS_mmap, arguments, address: code::system_call_address(stub) }
}

/// Has a thread make a [`map_call`], and gives the address. After an error, the thread needs only its registers back.
fn map_workspace(thread: &mut Stopped, call: SystemCall, registers: &Registers) -> io::Result<u64> {
    thread.set_registers(&registers.before_system_call(call))?;
    if step(thread)? != Stop::SystemCall {
        if thread.has_faulted() {
            thread.discard_signal();
            return Err(io::Error::other("its thread may not make system calls from other code; use frames"));
        }
        return Err(Errno(libc::EAGAIN).into());
    }
    step(thread)?;
    let result = thread.registers()?.result();
    let Some(error) = error_of(result) else { return Ok(result.cast_unsigned()) };
    interrupt_at_exit(thread)?;
    Err(io::Error::other(format!("it can't map memory ({}); raise its limits", io::Error::from(error))))
}
