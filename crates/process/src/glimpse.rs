//! Stops one running thread for just long enough to unwind its stack.

use std::io;
use std::thread;
use std::time::Duration;

use slowcall_symbols::{Position, Registers, RuntimeAddress};

use crate::ptrace::Stopped;
use crate::sys::Errno;

/// A thread that has not stopped by then is waiting for a CPU, or is busy in the kernel.
const PATIENCE: Duration = Duration::from_millis(2);

/// Gives `look` the registers of the thread `tid`, which is stopped meanwhile. It fails with `ESRCH` if the thread has
/// ended, and with `ETIMEDOUT` if it did not stop soon.
///
/// If the thread is in a child of this process, a `wait` on another thread sees the stop, and must use `WNOWAIT`.
pub fn while_stopped<T: Send>(tid: u32, look: impl FnOnce(Registers) -> T + Send) -> io::Result<T> {
    // Only a stopped thread can be detached, but the kernel lets go of any when its tracer ends.
    let traced = thread::scope(|scope| {
        let tracer = thread::Builder::new().spawn_scoped(scope, || stop_and_look(tid, look))?;
        tracer.join().map_err(|_| io::Error::other("unwinding a stack failed"))
    });
    traced?.map_err(|Errno(number)| io::Error::from_raw_os_error(number))
}

fn stop_and_look<T>(tid: u32, look: impl FnOnce(Registers) -> T) -> Result<T, Errno> {
    Stopped::briefly(tid, PATIENCE, |thread| {
        let position = thread.registers()?.position();
        Ok(look(Registers {
            position: Position::Interrupted(RuntimeAddress(position.instruction_pointer)),
            stack_pointer: RuntimeAddress(position.stack_pointer),
            frame_pointer: Some(position.frame_pointer),
        }))
    })
}
