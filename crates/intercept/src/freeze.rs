//! Stops a process's threads with ptrace, so that its code can be changed under them.
//!
//! It allocates nothing and calls no library, since it may run in the memory of the very threads that it stops. If the
//! tracer dies at any point the kernel lets them go, and every step leaves them able to run.

use core::mem::MaybeUninit;

use libc::user_regs_struct;

use crate::plan::{Edit, MAX_EDIT_LEN};
use crate::sys::{self, Descriptor, Errno};
use crate::x86_64::traced;

/// Changes to code that other threads may be running.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes<'a> {
    /// A thread that is about to run the first address of a pair must run the second instead. They are sorted.
    pub moves: &'a [(u64, u64)],
    /// What to write, in order. An edit whose original is not there is left out: its module may have been unloaded.
    pub edits: &'a [Edit],
}

/// A thread that is traced and stopped. It goes on when this is dropped.
#[derive(Debug)]
pub struct Stopped {
    tid: u32,
    /// The signal that it was about to take, or zero.
    signal: i32,
}

/// Why a thread stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It was asked to.
    Interrupted,
    /// Its whole process has been stopped by a signal.
    Group,
    /// It is about to take this signal.
    Signal(i32),
    /// It is entering or leaving a system call.
    SystemCall,
    /// It has executed another program.
    Exec,
}

fn ptrace(request: libc::c_uint, tid: u32, address: usize, data: usize) -> Result<(), Errno> {
    // SAFETY: each request made here writes at most the structure whose address its caller passes.
    unsafe { sys::call(libc::SYS_ptrace, [request as usize, tid as usize, address, data]) }.map(drop)
}

impl Stopped {
    /// Starts to trace a thread and asks it to stop. Call [`Stopped::wait`] next.
    pub fn seize(tid: u32) -> Result<Self, Errno> {
        ptrace(libc::PTRACE_SEIZE, tid, 0, (libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXEC) as usize)?;
        let thread = Self { tid, signal: 0 };
        thread.interrupt().map(|()| thread)
    }

    /// Its id.
    pub fn tid(&self) -> u32 {
        self.tid
    }

    /// Asks it to stop, when it has been resumed.
    pub fn interrupt(&self) -> Result<(), Errno> {
        ptrace(libc::PTRACE_INTERRUPT, self.tid, 0, 0)
    }

    /// Waits for its next stop. It fails with `ESRCH` if the thread has ended, and with `ETIMEDOUT` after about that
    /// many milliseconds.
    pub fn wait(&mut self, milliseconds: u64) -> Result<Stop, Errno> {
        const QUICK_LOOKS: u64 = 200;
        let mut status = 0i32;
        for look in 0..QUICK_LOOKS + milliseconds * 10 {
            let arguments = [self.tid as usize, &raw mut status as usize, (libc::__WALL | libc::WNOHANG) as usize, 0];
            // SAFETY: it writes only `status`.
            if unsafe { sys::call(libc::SYS_wait4, arguments) }.or(Err(Errno(libc::ESRCH)))? != 0 {
                return self.stopped_with(status);
            }
            if look < QUICK_LOOKS {
                // SAFETY: it changes nothing.
                let _ = unsafe { sys::call(libc::SYS_sched_yield, []) };
            } else {
                sys::pause();
            }
        }
        Err(Errno(libc::ETIMEDOUT))
    }

    fn stopped_with(&mut self, status: i32) -> Result<Stop, Errno> {
        let stop = match (status >> 16, libc::WSTOPSIG(status)) {
            _ if !libc::WIFSTOPPED(status) => return Err(Errno(libc::ESRCH)),
            (libc::PTRACE_EVENT_EXEC, _) => return Ok(Stop::Exec),
            (0, signal) if signal == libc::SIGTRAP | 0x80 => return Ok(Stop::SystemCall),
            (0, signal) => Stop::Signal(signal),
            (_, libc::SIGTRAP) => Stop::Interrupted,
            _ => Stop::Group,
        };
        self.signal = if let Stop::Signal(signal) = stop { signal } else { 0 };
        let mut registers = self.registers()?;
        if stop != Stop::Group && traced::hide_interruption(&mut registers) {
            self.set_registers(&registers)?;
        }
        Ok(stop)
    }

    /// Lets it run until it next enters or leaves a system call, with the signal that it was about to take.
    pub fn resume(&mut self) -> Result<(), Errno> {
        ptrace(libc::PTRACE_SYSCALL, self.tid, 0, core::mem::take(&mut self.signal) as usize)
    }

    /// Its general registers.
    pub fn registers(&self) -> Result<user_regs_struct, Errno> {
        let mut registers = MaybeUninit::<user_regs_struct>::uninit();
        ptrace(libc::PTRACE_GETREGS, self.tid, 0, registers.as_mut_ptr() as usize)?;
        // SAFETY: the kernel has filled them in.
        Ok(unsafe { registers.assume_init() })
    }

    /// Sets them.
    pub fn set_registers(&self, registers: &user_regs_struct) -> Result<(), Errno> {
        ptrace(libc::PTRACE_SETREGS, self.tid, 0, core::ptr::from_ref(registers) as usize)
    }

    /// Copies a set of its registers, and gives the set's size.
    pub fn register_set(&self, kind: usize, out: &mut [u8]) -> Result<usize, Errno> {
        let mut room = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
        ptrace(libc::PTRACE_GETREGSET, self.tid, kind, &raw mut room as usize).map(|()| room.iov_len)
    }

    /// The signals that it blocks.
    pub fn signal_mask(&self) -> Result<u64, Errno> {
        let mut mask = 0u64;
        ptrace(libc::PTRACE_GETSIGMASK, self.tid, size_of::<u64>(), &raw mut mask as usize).map(|()| mask)
    }

    /// Sets such a set.
    pub fn set_register_set(&self, kind: usize, bytes: &[u8]) -> Result<(), Errno> {
        let set = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        ptrace(libc::PTRACE_SETREGSET, self.tid, kind, &raw const set as usize)
    }

    /// Sets the signals that it blocks.
    pub fn set_signal_mask(&self, mask: u64) -> Result<(), Errno> {
        ptrace(libc::PTRACE_SETSIGMASK, self.tid, size_of::<u64>(), &raw const mask as usize)
    }

    /// Copies its seccomp filter with this index, the latest first, and gives the number of instructions.
    pub fn seccomp_filter(&self, index: usize, out: &mut [u64; 4096]) -> Result<usize, Errno> {
        const PTRACE_SECCOMP_GET_FILTER: usize = 0x420c;
        // SAFETY: no filter is longer than `out`.
        unsafe {
            sys::call(
                libc::SYS_ptrace,
                [PTRACE_SECCOMP_GET_FILTER, self.tid as usize, index, out.as_mut_ptr() as usize],
            )
        }
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let detach = |thread: &Self| ptrace(libc::PTRACE_DETACH, thread.tid, 0, thread.signal as usize);
        // Only a stopped thread can be let go.
        if detach(self).is_err() && self.interrupt().and_then(|()| self.wait(100)).is_ok() {
            let _ = detach(self);
        }
    }
}

/// Stops every thread in `tasks`, which is a process's `task` folder, but `except`. Then it makes the changes through
/// `memory` and lets the threads go. `room` must be empty, and have a place for each thread.
pub fn apply(
    tasks: &Descriptor,
    memory: &Descriptor,
    except: u32,
    changes: Changes,
    room: &mut [Option<Stopped>],
) -> Result<(), Errno> {
    let result = stop_all(tasks, except, room).and_then(|()| {
        for thread in room.iter().flatten() {
            let mut registers = thread.registers()?;
            if let Ok(index) =
                changes.moves.binary_search_by_key(&traced::next_instruction(&registers), |&(from, _)| from)
            {
                traced::go_on_at(&mut registers, changes.moves[index].1);
                thread.set_registers(&registers)?;
            }
        }
        let applies = |edit: &&Edit| {
            let mut found = [0; MAX_EDIT_LEN];
            memory.read_at(edit.address, &mut found[..edit.original.len()]).is_ok() && found.starts_with(&edit.original)
        };
        changes.edits.iter().filter(applies).try_for_each(|edit| memory.write_at(edit.address, &edit.replacement))
    });
    room.fill_with(|| None);
    result
}

fn stop_all(tasks: &Descriptor, except: u32, room: &mut [Option<Stopped>]) -> Result<(), Errno> {
    const PATIENCE: u64 = 2000;
    let mut used = 0;
    // A thread can make another until it has stopped, so the list is read until it has nothing new.
    loop {
        let first_new = used;
        each_task(tasks, |tid| {
            if tid != except && !room.iter().take(first_new).flatten().any(|thread| thread.tid == tid) {
                match Stopped::seize(tid) {
                    Ok(thread) => (*room.get_mut(used).ok_or(Errno(libc::EAGAIN))?, used) = (Some(thread), used + 1),
                    Err(error) if !has_ended(tasks, tid) => return Err(error),
                    Err(_) => {}
                }
            }
            Ok(())
        })?;
        for place in room.iter_mut().take(used).skip(first_new) {
            let Some(thread) = place else { continue };
            let mut looks = (0..PATIENCE / 10).map(|_| match thread.wait(10) {
                // A main thread that has ended is not reported until the others have.
                Err(Errno(libc::ETIMEDOUT)) => has_ended(tasks, thread.tid).then_some(Err(Errno(libc::ESRCH))),
                stop => Some(stop),
            });
            match looks.find_map(|look| look).ok_or(Errno(libc::ETIMEDOUT))? {
                Ok(Stop::Exec) => return Err(Errno(libc::ENOEXEC)),
                Ok(_) => {}
                Err(_) => *place = None,
            }
        }
        if used == first_new {
            return Ok(());
        }
    }
}

fn each_task(tasks: &Descriptor, mut visit: impl FnMut(u32) -> Result<(), Errno>) -> Result<(), Errno> {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let mut buffer = [0u8; 4096];
    // SAFETY: it only rewinds a descriptor of ours.
    unsafe { sys::call(libc::SYS_lseek, [tasks.number(), 0, libc::SEEK_SET as usize]) }?;
    loop {
        // SAFETY: it writes at most the buffer.
        let len =
            unsafe { sys::call(libc::SYS_getdents64, [tasks.number(), buffer.as_mut_ptr() as usize, buffer.len()]) }?;
        let mut rest = &buffer[..len];
        while let Some(entry) = rest.get(LENGTH_AT).copied().and_then(|len| rest.split_off(..usize::from(len))) {
            let digits = entry.iter().skip(NAME_AT).take_while(|byte| byte.is_ascii_digit());
            match digits.fold(0, |number, digit| number * 10 + u32::from(digit - b'0')) {
                0 => {}
                tid => visit(tid)?,
            }
        }
        if len == 0 {
            return Ok(());
        }
    }
}

/// A thread that is on its way out can't be traced, and will run no more code.
fn has_ended(tasks: &Descriptor, tid: u32) -> bool {
    let mut path = *b"0000000000/stat\0";
    path.iter_mut().take(10).rev().zip(0..).for_each(|(digit, place)| *digit += (tid / 10u32.pow(place) % 10) as u8);
    let (name, mut text) = (&path[path.iter().take_while(|&&digit| digit == b'0').count()..], [0u8; 64]);
    // SAFETY: the path ends with a NUL, the new descriptor is ours, and `read` writes at most `text`.
    let read = unsafe {
        sys::call(libc::SYS_openat, [tasks.number(), name.as_ptr() as usize, libc::O_CLOEXEC as usize]).and_then(
            |number| {
                sys::call(
                    libc::SYS_read,
                    [Descriptor::own(number as i32).number(), text.as_mut_ptr() as usize, text.len()],
                )
            },
        )
    };
    let state = text.iter().rposition(|&byte| byte == b')').and_then(|end| text.get(end + 2));
    read.is_err() || matches!(state, Some(b'Z' | b'X'))
}
