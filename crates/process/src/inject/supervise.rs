//! Sees a borrowed thread through one call, and each of its system calls before the seccomp filters do.

use std::io;
use std::time::{Duration, Instant};

use slowcall_intercept::seccomp::SystemCall;

use super::stepping::{PATIENCE, error_of};
use crate::arch::{Locks, Registers, Routine};
use crate::ptrace::{Stop, Stopped};
use crate::sys::Errno;

/// How long a call that may be abandoned can wait for a lock.
const PATIENCE_FOR_LOCK: Duration = Duration::from_millis(200);

/// A call to make.
#[derive(Clone, Copy, Debug, Default)]
pub struct Call {
    /// The function's address.
    pub function: u64,
    /// Its arguments.
    pub arguments: [u64; 3],
    /// If one of these is taken, the call is not made.
    pub locks: Locks,
    /// Whether the function has changed nothing by the time that it waits for a lock, and so can be left there.
    pub may_be_abandoned: bool,
    /// A signal whose handler may run meanwhile, unless the thread had it blocked.
    pub allowed_signal: Option<i32>,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With this result.
    Returned(u64),
    /// It needed a lock that was taken.
    Busy,
}

/// A system call that the borrowed thread failed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedCall {
    /// Its number.
    pub number: i64,
    /// The error, or `None` if it was left out because a filter forbids it.
    pub error: Option<Errno>,
}

/// How the routine ended.
pub enum Ending {
    Regular(Outcome),
    /// The instruction at this address faulted, and the call was abandoned.
    Faulted(u64),
}

/// A thread that is at the start of the call routine.
pub struct Supervision<'a> {
    pub thread: &'a mut Stopped,
    pub routine: Routine,
    pub allows: &'a dyn Fn(&SystemCall) -> bool,
    /// The system call that is made in place of a forbidden one.
    pub harmless_call: i64,
    pub failures: &'a mut Vec<FailedCall>,
}

impl Supervision<'_> {
    /// Runs the thread to the routine's last instruction. After an error it is still on its way there.
    pub fn run(&mut self, call: Call) -> io::Result<Ending> {
        let start = Instant::now();
        let mut entered: Option<SystemCall> = None;
        let mut deadline = start + PATIENCE;
        let mut abandoned: Option<Ending> = None;
        loop {
            let stop = self.run_until(deadline)?;
            let registers = self.thread.registers()?;
            if stop == Stop::SystemCall {
                if let Some(made) = entered.take() {
                    self.leave_system_call(made, registers)?;
                } else if self.routine.has_ended(&registers) {
                    let outcome = Routine::result(&registers).map_or(Outcome::Busy, Outcome::Returned);
                    return Ok(abandoned.unwrap_or(Ending::Regular(outcome)));
                } else {
                    let made = registers.system_call();
                    if call.may_be_abandoned && abandoned.is_none() {
                        deadline = start + if is_waiting(&made) { PATIENCE_FOR_LOCK } else { PATIENCE };
                    }
                    self.enter_system_call(made, registers)?;
                    entered = Some(made);
                    continue;
                }
            }
            let ending = if self.thread.has_faulted() {
                self.thread.discard_signal();
                Ending::Faulted(registers.instruction_pointer())
            } else if Instant::now() < deadline {
                continue;
            } else if call.may_be_abandoned {
                Ending::Regular(Outcome::Busy)
            } else {
                return Err(Errno(libc::ETIMEDOUT).into());
            };
            if abandoned.replace(ending).is_some() {
                return Err(Errno(libc::ETIMEDOUT).into());
            }
            deadline = start + 2 * PATIENCE;
            self.thread.set_registers(&self.routine.releasing(call.locks))?;
        }
    }

    /// Lets the thread run to its next stop, which is forced at the deadline.
    fn run_until(&mut self, deadline: Instant) -> io::Result<Stop> {
        const TIME_PER_LOOK: Duration = Duration::from_millis(50);
        self.thread.resume()?;
        loop {
            match self.thread.wait(TIME_PER_LOOK) {
                Ok(Stop::Exec) => return Err(Errno(libc::ENOEXEC).into()),
                Err(Errno(libc::ETIMEDOUT)) if Instant::now() < deadline => {}
                Err(Errno(libc::ETIMEDOUT)) if Instant::now() < deadline + PATIENCE => self.thread.interrupt()?,
                other => return Ok(other?),
            }
        }
    }

    fn enter_system_call(&self, call: SystemCall, mut registers: Registers) -> io::Result<()> {
        if !(self.allows)(&call) {
            registers.set_system_call_number(self.harmless_call);
            self.thread.set_registers(&registers)?;
        }
        Ok(())
    }

    fn leave_system_call(&mut self, call: SystemCall, mut registers: Registers) -> io::Result<()> {
        let number = call.number;
        if !(self.allows)(&call) {
            self.failures.push(FailedCall { number, error: None });
            // glibc would take an error from `brk` for an address, and aborts on one from `futex`.
            let must_not_fail = [libc::SYS_brk, libc::SYS_futex].contains(&number);
            registers.set_result(if must_not_fail { 0 } else { -i64::from(libc::ENOSYS) });
            self.thread.set_registers(&registers)?;
        } else if let Some(error) = error_of(registers.result()) {
            self.failures.push(FailedCall { number, error: Some(error) });
        }
        Ok(())
    }
}

/// Whether this is how a thread waits for a lock.
fn is_waiting(call: &SystemCall) -> bool {
    match call.number {
        libc::SYS_futex => call.arguments[1] as i32 & libc::FUTEX_CMD_MASK != libc::FUTEX_WAKE,
        number => [libc::SYS_sched_yield, libc::SYS_nanosleep, libc::SYS_clock_nanosleep].contains(&number),
    }
}
