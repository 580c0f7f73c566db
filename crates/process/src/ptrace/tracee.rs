//! A process whose threads are stopped without their noticing.

use core::time::Duration;

use super::continuation::plan_rest;
use super::stopped::{Stop, Stopped};
use super::tasks::Tasks;
use super::transfer::whole_transfer;
use crate::arch::{Registers, continuation};
use crate::sys::{Descriptor, Errno};

/// The ways into a process.
#[derive(Debug)]
pub struct Tracee {
    /// Its id, which is that of its main thread.
    pub pid: u32,
    pub tasks: Tasks,
    /// Its `mem` file.
    pub memory: Descriptor,
    /// Its pidfd, or `None` if the tracer shares its descriptors.
    pub pidfd: Option<Descriptor>,
    /// Where it has a copy of [`continuation::code`], or room for one.
    pub continuation: u64,
    /// Where threads may still be in an earlier copy, which has no unwind information.
    pub former_continuation: Option<u64>,
}

impl Tracee {
    /// As [`Stopped::wait`], for a thread that runs the program's code. Afterwards its registers say all there is to
    /// say about how it goes on, so they can be changed and put back.
    pub fn wait(&self, thread: &mut Stopped, limit: Duration) -> Result<Stop, Errno> {
        let stop = thread.wait(limit)?;
        if stop != Stop::Exec {
            abort_restartable_sequence(thread)?;
        }
        if matches!(stop, Stop::Interrupted | Stop::Signal(_)) {
            self.leave_former_continuation(thread)?;
            self.continue_transfer(thread)?;
        }
        Ok(stop)
    }

    /// Writes to its code. Where `proc_mem.force_override` forbids that through the file, it takes a stopped thread.
    pub fn write_code(&self, thread: Option<&Stopped>, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        let Err(error) = self.memory.write_at(address, bytes) else { return Ok(()) };
        match thread {
            Some(thread) if self.has_memory() => thread.poke(address, bytes),
            _ => Err(error),
        }
    }

    /// After an exec the file is empty, while ptrace would reach the new program.
    pub fn has_memory(&self) -> bool {
        self.memory.read_at(self.continuation, &mut [0]).is_ok()
    }

    /// For a thread whose system call is a continuation's, the registers with which the program's own call would return
    /// now. For any other thread, `registers`.
    pub fn program_registers(&self, thread: &Stopped, registers: &Registers) -> Registers {
        if !self.has_continuation_at(continuation::presumed_start(registers)) {
            return *registers;
        }
        match thread.read(registers.stack_pointer()) {
            Some(record) => continuation::leaving(registers, record),
            None => *registers,
        }
    }

    pub fn has_continuation_at(&self, address: u64) -> bool {
        let mut found = [0; continuation::LEN];
        self.memory.read_at(address, &mut found).is_ok() && found == *continuation::code()
    }

    /// Moves a thread to the same instruction of the current copy, from where `pthread_cancel` can unwind it.
    fn leave_former_continuation(&self, thread: &Stopped) -> Result<(), Errno> {
        let Some(former) = self.former_continuation else { return Ok(()) };
        let mut registers = thread.registers()?;
        let offset = registers.instruction_pointer().wrapping_sub(former);
        if offset < continuation::LEN as u64 && self.has_continuation_at(former) {
            registers.set_instruction_pointer(self.continuation + offset);
            thread.set_registers(&registers)?;
        }
        Ok(())
    }

    /// If the stop has cut a transfer short, has the thread finish it when it goes on.
    fn continue_transfer(&self, thread: &Stopped) -> Result<(), Errno> {
        let registers = thread.registers()?;
        if registers.system_call().number < 0 || registers.result() <= 0 {
            return Ok(());
        }
        let program = self.program_registers(thread, &registers);
        let call = program.system_call();
        let Some(bytes) = whole_transfer(self.pidfd.as_ref(), &call) else { return Ok(()) };
        let mut record = continuation::record_of(&program);
        let record_at = continuation::record_address(&program);
        let read = |address| thread.read(address);
        let Some(arguments) = plan_rest(&mut record, record_at, call, bytes, read) else { return Ok(()) };
        if thread.has_shadow_stack() {
            return Ok(());
        }
        if !self.has_continuation_at(self.continuation) {
            self.write_code(Some(thread), self.continuation, continuation::code())?;
        }
        if thread.write(record_at, &continuation::words_of(record)).is_err() {
            // The stack is full, so the short result stands.
            return Ok(());
        }
        thread.set_registers(&continuation::entering(&program, self.continuation, arguments))
    }
}

/// Does now what the kernel would do when the thread goes on. Were the thread to run anything else first, the kernel
/// would take the critical section to be over, and the thread would later finish it with stale values.
fn abort_restartable_sequence(thread: &Stopped) -> Result<(), Errno> {
    let section = thread.rseq_area().and_then(|area| {
        let [_cpu, descriptor] = thread.read(area)?;
        thread.read(descriptor)
    });
    let Some([_version_and_flags, start, len, abort]) = section else { return Ok(()) };
    let mut registers = thread.registers()?;
    if registers.instruction_pointer().wrapping_sub(start) < len {
        registers.set_instruction_pointer(abort);
        thread.set_registers(&registers)?;
    }
    Ok(())
}
