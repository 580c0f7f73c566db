//! Stops a running thread as it returns from a function.
//!
//! A breakpoint or a single step would kill the thread if the tracer died. So the return is sent through a harmless
//! system call, at which the thread stops only while it is traced.

use std::io;
use std::time::{Duration, Instant};

use libc::user_regs_struct;

use super::injection::{Site, interrupt_at_exit};
use super::spare_code::{SpareCode, jump_to};
use crate::ptrace::stopped::{Stop, Stopped};
use crate::sys::Errno;

const PATIENCE: Duration = Duration::from_millis(200);
/// `push rax; push rcx; push r11; mov eax,` and a number.
const BEFORE: &[u8] = b"\x50\x51\x41\x53\xb8";
const SYSCALL: &[u8] = b"\x0f\x05";
/// `pop r11; pop rcx; pop rax`.
const AFTER: &[u8] = b"\x41\x5b\x59\x58";

/// Lets a thread run until it returns through the address at `slot` of its stack, or for a short while. Either way it
/// is in a [`Stop::Interrupted`] afterwards. The function must not keep its return address, as `setjmp` does.
pub fn run_until_return(thread: &mut Stopped, site: &Site, slot: u64) -> io::Result<()> {
    let [return_address] = thread.read(slot).ok_or(Errno(libc::EFAULT))?;
    let number = site.harmless_call()? as u32;
    let code = [BEFORE, &number.to_le_bytes(), SYSCALL, AFTER, &jump_to(return_address)].concat();
    let trap = SpareCode::write(site.tracee, thread, site.spare[0], &code)?;
    let in_trap = trap.address..trap.address + code.len() as u64;
    thread.write(slot, &[trap.address])?;
    let start = Instant::now();
    let mut is_interrupted = false;
    let mut has_reached_trap = false;
    thread.resume()?;
    loop {
        let stop = match site.tracee.wait(thread, 10) {
            Ok(Stop::Exec) => return Err(Errno(libc::ENOEXEC).into()),
            Ok(stop) => stop,
            Err(Errno(libc::ETIMEDOUT)) if start.elapsed() < PATIENCE => continue,
            Err(Errno(libc::ETIMEDOUT)) if !is_interrupted => {
                is_interrupted = true;
                thread.interrupt()?;
                continue;
            }
            Err(Errno(libc::ETIMEDOUT)) if start.elapsed() < 10 * PATIENCE => continue,
            Err(error) => return Err(error.into()),
        };
        let registers = thread.registers()?;
        if stop == Stop::SystemCall && in_trap.contains(&registers.rip) {
            thread.resume()?;
            thread.wait(1000)?;
            interrupt_at_exit(thread)?;
            let [r11, rcx, rax] = thread.read(registers.rsp).ok_or(Errno(libc::EFAULT))?;
            let rsp = slot + size_of::<u64>() as u64;
            let returned =
                user_regs_struct { rip: return_address, rsp, rax, rcx, r11, orig_rax: u64::MAX, ..registers };
            thread.set_registers(&returned)?;
            return trap.erase(site.tracee, thread);
        }
        // A signal handler that runs from here on returns to the trap.
        has_reached_trap |= in_trap.contains(&registers.rip);
        if stop != Stop::SystemCall && !has_reached_trap && thread.read(slot) == Some([trap.address]) {
            thread.write(slot, &[return_address])?;
            trap.erase(site.tracee, thread)?;
            return if stop == Stop::Interrupted { Ok(()) } else { Err(Errno(libc::EAGAIN).into()) };
        }
        if stop != Stop::SystemCall && start.elapsed() > 10 * PATIENCE {
            // The trap stays, and lets the thread through.
            return Err(Errno(libc::ETIMEDOUT).into());
        }
        thread.resume()?;
        if start.elapsed() > PATIENCE {
            thread.interrupt()?;
        }
    }
}
