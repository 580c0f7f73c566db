//! Stops a running thread as it returns from a function.
//!
//! A breakpoint or a single step would kill the thread if the tracer died. So the return is sent through a harmless
//! system call, at which the thread stops only while it is traced.

use std::io;
use std::time::{Duration, Instant};

use super::context::ThreadContext;
use super::spare_code::SpareCode;
use super::stepping::{interrupt_at_exit, step};
use crate::arch::{Registers, code};
use crate::ptrace::{Stop, Stopped, Tracee};
use crate::sys::Errno;

/// How long the function is given to return.
const TIME_TO_RETURN: Duration = Duration::from_millis(200);
/// When the attempt is given up, even if the trap has to stay.
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// Lets a thread run until it returns through the return address at `location`, or for a short while. Either way it is
/// in a [`Stop::Interrupted`] afterwards. The function must not keep its return address, as `setjmp` does.
pub fn run_until_return(thread: &mut Stopped, context: &ThreadContext, location: u64) -> io::Result<()> {
    let tracee = context.tracee;
    let return_address = thread.read_word(location).ok_or(Errno(libc::EFAULT))?;
    let code = code::return_trap(context.harmless_call()?, return_address);
    let trap = SpareCode::write(tracee, thread, context.padding.stub, &code)?;
    thread.write(location, &[trap.address])?;
    let start = Instant::now();
    let mut has_reached_trap = false;
    loop {
        let stop = next_stop(tracee, thread, start)?;
        let registers = thread.registers()?;
        let is_in_trap = trap.contains(registers.instruction_pointer());
        if stop == Stop::SystemCall {
            if is_in_trap {
                leave_trap(thread, &registers, return_address)?;
                return trap.erase(tracee, thread);
            }
            continue;
        }
        // A signal handler that runs from here on returns to the trap.
        has_reached_trap |= is_in_trap || registers.position().link_register == Some(trap.address);
        if !has_reached_trap && thread.read_word(location) == Some(trap.address) {
            thread.write(location, &[return_address])?;
            trap.erase(tracee, thread)?;
            return if stop == Stop::Interrupted { Ok(()) } else { Err(Errno(libc::EAGAIN).into()) };
        }
        if start.elapsed() > TIME_LIMIT {
            // The trap stays, and lets the thread through.
            return Err(Errno(libc::ETIMEDOUT).into());
        }
    }
}

/// Lets the thread run to its next stop, which is forced once its time to return is over.
fn next_stop(tracee: &Tracee, thread: &mut Stopped, start: Instant) -> io::Result<Stop> {
    const TIME_PER_LOOK: Duration = Duration::from_millis(10);
    thread.resume()?;
    let mut is_interrupted = false;
    loop {
        if !is_interrupted && start.elapsed() > TIME_TO_RETURN {
            is_interrupted = true;
            thread.interrupt()?;
        }
        match tracee.wait(thread, TIME_PER_LOOK) {
            Ok(Stop::Exec) => return Err(Errno(libc::ENOEXEC).into()),
            Err(Errno(libc::ETIMEDOUT)) if !is_interrupted || start.elapsed() < TIME_LIMIT => {}
            other => return Ok(other?),
        }
    }
}

/// Takes a thread from the entry of the trap's system call to the return address.
fn leave_trap(thread: &mut Stopped, registers: &Registers, return_address: u64) -> io::Result<()> {
    step(thread)?;
    interrupt_at_exit(thread)?;
    let saved = thread.read(registers.stack_pointer()).ok_or(Errno(libc::EFAULT))?;
    Ok(thread.set_registers(&code::after_return_trap(registers, saved, return_address))?)
}
