//! A process whose threads are stopped without their noticing.

use crate::arch::traced;
use crate::ptrace::continuation;
use crate::ptrace::stopped::{Stop, Stopped};
use crate::sys::{Descriptor, Errno};

/// The ways into a process.
#[derive(Debug)]
pub struct Tracee {
    /// Its `task` folder.
    pub tasks: Descriptor,
    /// Its `mem` file.
    pub memory: Descriptor,
    /// Its pidfd, or `None` if the tracer shares its descriptors.
    pub pidfd: Option<Descriptor>,
    /// Where it has a copy of [`continuation::code`], or room for one.
    pub continuation: u64,
}

impl Tracee {
    /// As [`Stopped::wait`], for a thread that runs the program's code. Afterwards its registers say all there is to
    /// say about how it goes on, so they can be changed and put back.
    pub fn wait(&self, thread: &mut Stopped, milliseconds: u64) -> Result<Stop, Errno> {
        let stop = thread.wait(milliseconds)?;
        if stop != Stop::Exec {
            abort_restartable_sequence(thread)?;
        }
        if matches!(stop, Stop::Interrupted | Stop::Signal(_)) {
            continuation::arrange(self, thread)?;
        }
        Ok(stop)
    }

    /// Writes to its code. Where `proc_mem.force_override` forbids that through the file, it takes a stopped thread.
    pub fn write_code(&self, thread: Option<&Stopped>, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.memory.write_at(address, bytes).or_else(|error| thread.ok_or(error)?.poke(address, bytes))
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
    if traced::next_instruction(&registers).wrapping_sub(start) < len {
        traced::go_on_at(&mut registers, abort);
        thread.set_registers(&registers)?;
    }
    Ok(())
}
