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

use core::arch::naked_asm;
use std::io;
use std::time::{Duration, Instant};

use libc::user_regs_struct;

use super::spare_code::{SpareCode, jump_to};
use crate::arch::signal_frame::{self, ExtendedState};
use crate::arch::traced::SYSCALL_LEN;
use crate::ptrace::stopped::{FAULTS, Stop, Stopped};
use crate::ptrace::tracee::Tracee;
use crate::sys::{Errno, PAGE};
use slowcall_intercept::seccomp::SystemCall;

/// The code of the C library's trampoline, to which signal handlers return.
pub const TRAMPOLINE: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
/// The start of `__errno_location`'s first real instruction, which loads `errno`'s offset from the thread pointer.
pub const LOAD_OFFSET: &[u8] = b"\x48\x8b\x05";
/// The most bytes that are put at each of [`Site::spare`].
pub const SPARE_LEN: usize = 128;

const STACK: u64 = 256 << 10;
const CONTEXT_ROOM: u64 = 1 << 10;
const STATE_ROOM: u64 = 31 << 10;
const BUFFER_AT: u64 = STACK + CONTEXT_ROOM + STATE_ROOM;
/// A call can wait for a lock that another thread holds.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long a call that may be abandoned can wait for one.
const PATIENCE_FOR_LOCK: Duration = Duration::from_millis(200);
const MILLISECONDS_PER_LOOK: u64 = 50;

/// What borrowing needs to know of a thread and its process.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// The process.
    pub tracee: &'a Tracee,
    /// Executable bytes that the program does not use.
    pub spare: [u64; 2],
    /// The offset of `errno` from the thread pointer.
    pub errno_offset: u64,
    /// Whether the thread's seccomp filters let it make a system call.
    pub allows: &'a dyn Fn(&SystemCall) -> bool,
}

impl Site<'_> {
    /// A system call that does nothing. Filters also see a call that the tracer skips, and most forbid its number, -1.
    pub(crate) fn harmless_call(&self) -> io::Result<i64> {
        let candidates = [libc::SYS_getpid, libc::SYS_gettid, libc::SYS_getuid, libc::SYS_sched_yield];
        let is_allowed =
            |&number: &i64| (self.allows)(&SystemCall { number, arguments: [0; 6], address: self.spare[1] });
        candidates.into_iter().find(is_allowed).ok_or_else(|| forbidden("getpid"))
    }
}

fn forbidden(name: &str) -> io::Error {
    io::Error::other(format!("its seccomp filter forbids {name}; allow it, as with systemd's SystemCallFilter={name}"))
}

/// A row of `pthread_mutex_t`, to be held during a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Locks {
    /// The address of the first.
    pub first: u64,
    /// How many there are.
    pub count: u64,
    /// The address of `pthread_mutex_trylock`.
    pub try_lock: u64,
    /// That of `pthread_mutex_unlock`.
    pub unlock: u64,
}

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
pub struct Failure {
    /// Its number.
    pub number: i64,
    /// The error, or `None` if it was left out because a filter forbids it.
    pub error: Option<Errno>,
}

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

/// A thread that is ours to call functions on. Dropping it gives it back.
pub struct Borrowed<'a> {
    thread: Stopped,
    site: Site<'a>,
    registers: user_regs_struct,
    extended: ExtendedState,
    mask: u64,
    errno: [u8; 4],
    harmless_call: i64,
    /// See [`system_call_then_resume`].
    passage: SpareCode,
    /// A copy of [`call_with_locks`].
    routine: SpareCode,
    workspace: u64,
    workspace_len: u64,
    position: Position,
    failures: Vec<Failure>,
}

/// Calls `rbx` with `r13` locks from `r12` on held, and then restores the thread from the context at `rsp`.
///
/// `r14` tries a lock, `r15` releases one, and `rbp` counts those that are held. At the end `rbx` is the result, and
/// `r13` is zero unless a lock was taken. With no function in `rbx` it only releases the locks.
#[unsafe(naked)]
unsafe extern "C" fn call_with_locks() {
    naked_asm!(
        ".Lslowcall_call_with_locks:",
        "push rdi",
        "push rsi",
        "push rdx",
        "push rdx",
        ".Lslowcall_take_lock:",
        "cmp rbp, r13",
        "je .Lslowcall_make_call",
        "imul rdi, rbp, {mutex}",
        "add rdi, r12",
        "call r14",
        "test eax, eax",
        "jnz .Lslowcall_release_lock",
        "inc rbp",
        "jmp .Lslowcall_take_lock",
        ".Lslowcall_make_call:",
        "xor r13d, r13d",
        "test rbx, rbx",
        "jz .Lslowcall_release_lock",
        "mov rdi, [rsp + 24]",
        "mov rsi, [rsp + 16]",
        "mov rdx, [rsp + 8]",
        "call rbx",
        "mov rbx, rax",
        ".Lslowcall_release_lock:",
        "sub rbp, 1",
        "jb .Lslowcall_restore_thread",
        "imul rdi, rbp, {mutex}",
        "add rdi, r12",
        "call r15",
        "jmp .Lslowcall_release_lock",
        ".Lslowcall_restore_thread:",
        "add rsp, 32",
        "mov eax, {sigreturn}",
        "syscall",
        ".org .Lslowcall_call_with_locks + {len}, 0xcc",
        mutex = const size_of::<libc::pthread_mutex_t>(),
        sigreturn = const libc::SYS_rt_sigreturn,
        len = const SPARE_LEN,
    )
}

/// Code that makes a system call, restores the registers that this takes, and goes on as the thread would have.
fn system_call_then_resume(registers: &user_regs_struct) -> Vec<u8> {
    let at = signal_frame::restarted(registers);
    // `mov REGISTER, VALUE`, by its first two bytes.
    let loads = [
        ([0x48, 0xb8], at.rax),
        ([0x48, 0xb9], at.rcx),
        ([0x48, 0xba], at.rdx),
        ([0x48, 0xbe], at.rsi),
        ([0x48, 0xbf], at.rdi),
        ([0x49, 0xb8], at.r8),
        ([0x49, 0xb9], at.r9),
        ([0x49, 0xba], at.r10),
        ([0x49, 0xbb], at.r11),
    ];
    let mut code = vec![0x0f, 0x05];
    for (opcode, value) in loads {
        code.extend(opcode);
        code.extend(value.to_le_bytes());
    }
    code.extend(jump_to(at.rip));
    code
}

/// Takes a thread from the exit of a system call to a stop on the way to delivering signals, with no instruction run.
/// Only from there does the kernel restart an interrupted system call.
pub(crate) fn interrupt_at_exit(thread: &mut Stopped) -> io::Result<()> {
    thread.interrupt()?;
    step(thread).map(drop)
}

fn step(thread: &mut Stopped) -> io::Result<Stop> {
    thread.resume()?;
    match thread.wait(PATIENCE.as_millis() as u64)? {
        Stop::Exec => Err(Errno(libc::ENOEXEC).into()),
        stop => Ok(stop),
    }
}

impl<'a> Borrowed<'a> {
    /// `thread` must be in a [`Stop::Interrupted`] from [`Tracee::wait`]. It fails with `EAGAIN` if a signal comes first.
    pub fn new(mut thread: Stopped, site: Site<'a>, buffer_len: usize) -> io::Result<Self> {
        let registers = thread.registers()?;
        let mask = thread.signal_mask()?;
        let mut extended = ExtendedState(vec![0; STATE_ROOM as usize - 8]);
        let len = thread.register_set(ExtendedState::KIND, &mut extended.0)?;
        extended.0.truncate(len);
        let mut errno = [0; 4];
        site.tracee.memory.read_at(registers.fs_base.wrapping_add(site.errno_offset), &mut errno)?;

        let workspace_len = BUFFER_AT + buffer_len.next_multiple_of(PAGE) as u64;
        let protection = (libc::PROT_READ | libc::PROT_WRITE) as u64;
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
        let arguments = [0, workspace_len, protection, flags, u64::MAX, 0];
        let map = SystemCall { number: libc::SYS_mmap, arguments, address: site.spare[0] + SYSCALL_LEN };
        let unmap = SystemCall { number: libc::SYS_munmap, ..map };
        for (name, call) in [("mmap", map), ("munmap", unmap)] {
            if !(site.allows)(&call) {
                return Err(forbidden(name));
            }
        }
        let harmless_call = site.harmless_call()?;

        // SAFETY: the function is padded to this length, and code is readable.
        let routine = unsafe { &*(call_with_locks as *const [u8; SPARE_LEN]) };
        let routine = SpareCode::write(site.tracee, &thread, site.spare[1], routine)?;
        let passage = SpareCode::write(site.tracee, &thread, site.spare[0], &system_call_then_resume(&registers))?;
        let workspace = match first_system_call(&mut thread, map, &registers) {
            Ok(address) => address,
            Err(error) => {
                thread.set_registers(&registers)?;
                passage.erase(site.tracee, &thread)?;
                routine.erase(site.tracee, &thread)?;
                return Err(error);
            }
        };
        let borrowed = Self {
            thread,
            site,
            registers,
            extended,
            mask,
            errno,
            harmless_call,
            passage,
            routine,
            workspace,
            workspace_len,
            position: Position::Mapped,
            failures: Vec::new(),
        };
        let state_at = borrowed.context() + CONTEXT_ROOM;
        borrowed.thread.write(state_at, &borrowed.extended.in_frame())?;
        borrowed.thread.write(borrowed.context(), &signal_frame::context(&registers, state_at, mask))?;
        Ok(borrowed)
    }

    fn context(&self) -> u64 {
        self.workspace + STACK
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
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// Calls a function with signals blocked and every protection key allowed.
    pub fn call(&mut self, call: Call) -> io::Result<Outcome> {
        let mut registers = self.at_routine(call.locks);
        [registers.rdi, registers.rsi, registers.rdx] = call.arguments;
        registers.rbx = call.function;
        let previous = self.position;
        match previous {
            Position::Mapped => {}
            Position::Returning => registers.orig_rax = self.harmless_call.cast_unsigned(),
            Position::Calling => return Err(Errno(libc::ETIMEDOUT).into()),
        }
        self.thread.set_registers(&registers)?;
        self.position = Position::Calling;
        self.failures.clear();
        if previous == Position::Mapped {
            self.thread.set_signal_mask(FAULTS.iter().fold(u64::MAX, |mask, signal| mask & !(1 << (signal - 1))))?;
            if let Some(state) = self.extended.with_all_keys() {
                self.thread.set_register_set(ExtendedState::KIND, &state.0)?;
            }
        } else {
            step(&mut self.thread)?;
        }
        self.supervise(call)
    }

    fn at_routine(&self, locks: Locks) -> user_regs_struct {
        const TRAP_DIRECTION_AND_ALIGNMENT_FLAGS: u64 = 1 << 8 | 1 << 10 | 1 << 18;
        user_regs_struct {
            rip: self.routine.address,
            rsp: self.context(),
            rbx: 0,
            rbp: 0,
            r12: locks.first,
            r13: locks.count,
            r14: locks.try_lock,
            r15: locks.unlock,
            orig_rax: u64::MAX,
            eflags: self.registers.eflags & !TRAP_DIRECTION_AND_ALIGNMENT_FLAGS,
            ..self.registers
        }
    }

    /// Runs the thread to the end of the routine, and sees each system call before the filters do.
    fn supervise(&mut self, call: Call) -> io::Result<Outcome> {
        let start = Instant::now();
        let mut entered: Option<SystemCall> = None;
        let mut has_waited = false;
        let mut abandoned: Option<io::Result<Outcome>> = None;
        loop {
            let limit = if has_waited && call.may_be_abandoned { PATIENCE_FOR_LOCK } else { PATIENCE };
            let deadline = start + if abandoned.is_some() { 2 * PATIENCE } else { limit };
            let stop = self.run_until(deadline)?;
            let registers = self.thread.registers()?;
            if stop == Stop::SystemCall {
                match entered.take() {
                    Some(made) => self.leave_system_call(made, registers)?,
                    None if registers.orig_rax == libc::SYS_rt_sigreturn as u64 && registers.rsp == self.context() => {
                        self.position = Position::Returning;
                        let outcome = if registers.r13 == 0 { Outcome::Returned(registers.rbx) } else { Outcome::Busy };
                        return abandoned.unwrap_or(Ok(outcome));
                    }
                    None => {
                        let made = crate::arch::traced::system_call(&registers);
                        has_waited = is_waiting(&made);
                        self.enter_system_call(made, registers)?;
                        entered = Some(made);
                        continue;
                    }
                }
            }
            let has_faulted = self.thread.has_faulted();
            if has_faulted {
                self.thread.discard_signal();
            } else if Instant::now() < deadline {
                continue;
            }
            if abandoned.is_some() || !(has_faulted || call.may_be_abandoned) {
                return Err(Errno(libc::ETIMEDOUT).into());
            }
            let fault = || io::Error::other(format!("a call into it faulted at {:#x}, and was undone", registers.rip));
            abandoned = Some(if has_faulted { Err(fault()) } else { Ok(Outcome::Busy) });
            self.thread.set_registers(&user_regs_struct { rbp: call.locks.count, ..self.at_routine(call.locks) })?;
        }
    }

    /// Lets the thread run to its next stop, which is forced at the deadline.
    fn run_until(&mut self, deadline: Instant) -> io::Result<Stop> {
        self.thread.resume()?;
        loop {
            match self.thread.wait(MILLISECONDS_PER_LOOK) {
                Ok(Stop::Exec) => return Err(Errno(libc::ENOEXEC).into()),
                Err(Errno(libc::ETIMEDOUT)) if Instant::now() < deadline => {}
                Err(Errno(libc::ETIMEDOUT)) if Instant::now() < deadline + PATIENCE => self.thread.interrupt()?,
                other => return Ok(other?),
            }
        }
    }

    fn enter_system_call(&self, call: SystemCall, registers: user_regs_struct) -> io::Result<()> {
        if !(self.site.allows)(&call) {
            self.thread
                .set_registers(&user_regs_struct { orig_rax: self.harmless_call.cast_unsigned(), ..registers })?;
        }
        Ok(())
    }

    fn leave_system_call(&mut self, call: SystemCall, registers: user_regs_struct) -> io::Result<()> {
        let number = call.number;
        if !(self.site.allows)(&call) {
            self.failures.push(Failure { number, error: None });
            // glibc would take an error from `brk` for an address, and aborts on one from `futex`.
            let result = if [libc::SYS_brk, libc::SYS_futex].contains(&number) { 0 } else { -i64::from(libc::ENOSYS) };
            self.thread.set_registers(&user_regs_struct { rax: result.cast_unsigned(), ..registers })?;
        } else if let Some(error) = error_of(registers.rax) {
            self.failures.push(Failure { number, error: Some(error) });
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
        let tracee = self.site.tracee;
        let errno_at = self.registers.fs_base.wrapping_add(self.site.errno_offset);
        tracee.write_code(Some(&self.thread), errno_at, &self.errno)?;
        self.thread.set_register_set(ExtendedState::KIND, &self.extended.0)?;
        self.thread.set_signal_mask(self.mask)?;
        let arguments = [self.workspace, self.workspace_len, 0, 0, 0, 0];
        let unmap = SystemCall { number: libc::SYS_munmap, arguments, address: self.passage.address + SYSCALL_LEN };
        self.thread.set_registers(&crate::arch::traced::put_in(unmap, &self.registers))?;
        step(&mut self.thread)?;
        interrupt_at_exit(&mut self.thread)?;
        self.thread.set_registers(&self.registers)?;
        self.passage.erase(tracee, &self.thread)?;
        self.routine.erase(tracee, &self.thread)
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        // Wherever this fails, the thread restores itself.
        let _ = self.give_back();
    }
}

/// Has a thread map memory through the passage. After an error, the thread needs only its registers back.
fn first_system_call(thread: &mut Stopped, call: SystemCall, registers: &user_regs_struct) -> io::Result<u64> {
    let rip = call.address - SYSCALL_LEN;
    let rax = call.number.cast_unsigned();
    thread.set_registers(&user_regs_struct {
        rip,
        rax,
        orig_rax: u64::MAX,
        ..crate::arch::traced::put_in(call, registers)
    })?;
    if step(thread)? != Stop::SystemCall {
        if thread.has_faulted() {
            thread.discard_signal();
            return Err(io::Error::other("its thread may not make system calls from other code; use frames"));
        }
        return Err(Errno(libc::EAGAIN).into());
    }
    step(thread)?;
    let result = thread.registers()?.rax;
    let Some(error) = error_of(result) else { return Ok(result) };
    interrupt_at_exit(thread)?;
    Err(io::Error::other(format!("it can't map memory ({}); raise its limits", io::Error::from(error))))
}

fn error_of(result: u64) -> Option<Errno> {
    (-4095..0).contains(&result.cast_signed()).then(|| Errno(-(result as i32)))
}

/// Whether this is how a thread waits for a lock.
fn is_waiting(call: &SystemCall) -> bool {
    match call.number {
        libc::SYS_futex => call.arguments[1] as i32 & libc::FUTEX_CMD_MASK != libc::FUTEX_WAKE,
        number => [libc::SYS_sched_yield, libc::SYS_nanosleep, libc::SYS_clock_nanosleep].contains(&number),
    }
}
