//! Makes a stopped thread call functions, and then go on as if nothing had happened.
//!
//! The thread's state is first written to its stack as a signal frame, and each function returns to the C library's
//! `rt_sigreturn` trampoline. So if the tracer dies at any point, the thread finishes the call and restores itself.
//! Otherwise the tracer catches that system call, and restores the thread through ptrace, which also keeps an
//! interrupted sleep's remaining time.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::vec;
use std::vec::Vec;

use libc::user_regs_struct;

use super::traced::will_restart;
use crate::freeze::{Stop, Stopped};

/// The code of the C library's trampoline.
pub const TRAMPOLINE: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
/// The start of `__errno_location`'s first real instruction, which loads `errno`'s offset from the thread pointer.
pub const LOAD_OFFSET: &[u8] = b"\x48\x8b\x05";

const EXTENDED_STATE: usize = 0x202;
/// The components up to the protection keys, and where they end in the standard layout.
const COMPONENTS: (u64, usize) = (0x2ff, 2696);
const RED_ZONE: u64 = 128;
/// A call can wait for a lock that another thread holds.
const PATIENCE: u64 = 20_000;

/// A system call's number, and its result or an argument.
pub type SystemCall = (i64, i64);

/// What the calls need from the process.
#[derive(Clone, Copy, Debug)]
pub struct Runtime {
    /// The address of [`TRAMPOLINE`].
    pub trampoline: u64,
    /// The offset of `errno` from the thread pointer.
    pub errno_offset: u64,
}

/// A thread that is ours to call functions on. Dropping it gives it back.
#[derive(Debug)]
pub struct Borrowed<'a> {
    thread: Stopped,
    memory: &'a File,
    runtime: Runtime,
    registers: user_regs_struct,
    extended: Vec<u8>,
    mask: u64,
    errno: [u8; 4],
    /// The address of the frame, whose first word is the functions' return address.
    frame: u64,
    /// Whether it is stopped at the trampoline with its registers changed.
    is_changed: bool,
}

/// A stopped thread's next instruction, stack pointer and frame pointer, and the system call that it is blocked in
/// with that call's second argument.
pub fn whereabouts(thread: &Stopped) -> io::Result<([u64; 3], Option<SystemCall>)> {
    let registers = thread.registers()?;
    let blocked_in =
        will_restart(&registers).then_some((registers.orig_rax.cast_signed(), registers.rsi.cast_signed()));
    Ok(([registers.rip, registers.rsp, registers.rbp], blocked_in))
}

impl<'a> Borrowed<'a> {
    /// The bytes of [`Borrowed::buffer`].
    pub const BUFFER: usize = 512;

    /// `thread` must be in a [`Stop::Interrupted`], with room on its stack.
    pub fn new(thread: Stopped, memory: &'a File, runtime: Runtime) -> io::Result<Self> {
        let (registers, mask, mut extended, mut errno) =
            (thread.registers()?, thread.signal_mask()?, vec![0; 16 << 10], [0; 4]);
        let len = thread.register_set(EXTENDED_STATE, &mut extended)?;
        extended.truncate(len);
        memory.read_exact_at(&mut errno, registers.fs_base.wrapping_add(runtime.errno_offset))?;
        let state = frame_state(&extended).ok_or_else(|| io::Error::other("the thread is using matrix registers"))?;
        let state_at = (registers.rsp - RED_ZONE - (Self::BUFFER + state.len()) as u64) & !63;
        let context = frame_context(&registers, state_at, mask, runtime.trampoline);
        let frame = ((state_at - context.len() as u64) & !15) - 8;
        memory.write_all_at(&state, state_at)?;
        memory.write_all_at(&context, frame)?;
        Ok(Self { thread, memory, runtime, registers, extended, mask, errno, frame, is_changed: false })
    }

    /// The address of some bytes on its stack that the calls leave alone.
    pub fn buffer(&self) -> u64 {
        (self.registers.rsp - RED_ZONE - Self::BUFFER as u64).next_multiple_of(8)
    }

    /// Calls a function with every signal blocked. Its result is lost, but its system calls are seen.
    pub fn call(&mut self, function: u64, [rdi, rsi]: [u64; 2]) -> io::Result<Vec<SystemCall>> {
        const DIRECTION_FLAG: u64 = 1 << 10;
        let eflags = self.registers.eflags & !DIRECTION_FLAG;
        let calling = user_regs_struct {
            rip: function,
            rsp: self.frame,
            rdi,
            rsi,
            rax: 0,
            orig_rax: u64::MAX,
            eflags,
            ..self.registers
        };
        self.thread.set_registers(&calling)?;
        self.thread.set_signal_mask(u64::MAX)?;
        // If the call does not end, the frame is what restores the thread.
        self.is_changed = false;
        let mut made = Vec::new();
        loop {
            let entering = self.next_system_call()?;
            if entering.orig_rax == libc::SYS_rt_sigreturn as u64 && entering.rsp == self.frame + 8 {
                self.thread.set_registers(&user_regs_struct {
                    rip: self.runtime.trampoline,
                    orig_rax: u64::MAX,
                    ..entering
                })?;
                self.next_system_call()?;
                self.is_changed = true;
                return Ok(made);
            }
            made.push((entering.orig_rax.cast_signed(), self.next_system_call()?.rax.cast_signed()));
        }
    }

    fn next_system_call(&mut self) -> io::Result<user_regs_struct> {
        loop {
            self.thread.resume()?;
            match self.thread.wait(PATIENCE)? {
                Stop::SystemCall => return Ok(self.thread.registers()?),
                Stop::Exec => return Err(io::Error::from_raw_os_error(libc::ENOEXEC)),
                _ => {}
            }
        }
    }

    /// Only a stop on the way to delivering signals lets the kernel restart the interrupted system call.
    fn give_back(&mut self) -> io::Result<()> {
        self.memory.write_all_at(&self.errno, self.registers.fs_base.wrapping_add(self.runtime.errno_offset))?;
        self.thread.interrupt()?;
        self.thread.resume()?;
        if self.thread.wait(PATIENCE)? != Stop::SystemCall {
            self.thread.set_register_set(EXTENDED_STATE, &self.extended)?;
            self.thread.set_signal_mask(self.mask)?;
            self.thread.set_registers(&self.registers)?;
        }
        Ok(())
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        if self.is_changed {
            // If this fails, the frame restores it.
            let _ = self.give_back();
        }
    }
}

/// The vector state as a signal frame has it, unless it holds more than a frame is sure to have room for.
fn frame_state(extended: &[u8]) -> Option<Vec<u8>> {
    const DESCRIPTION_AT: usize = 464;
    const IN_USE_AT: usize = 512;
    const MAGIC: [u32; 2] = [0x4650_5853, 0x4650_5845];
    let word = |at: usize| Some(u64::from_le_bytes(*extended.get(at..)?.first_chunk()?));
    let (components, size) = (word(DESCRIPTION_AT)? & COMPONENTS.0, extended.len().min(COMPONENTS.1));
    let description =
        [u64::from(MAGIC[0]) | (size as u64 + 4) << 32, components, size as u64, 0, 0, 0].map(u64::to_le_bytes);
    let mut state = extended[..size].to_vec();
    state[DESCRIPTION_AT..IN_USE_AT].copy_from_slice(description.as_flattened());
    state.extend(MAGIC[1].to_le_bytes());
    (word(IN_USE_AT)? & !components == 0).then_some(state)
}

/// The return address and the `ucontext_t` of a signal frame.
fn frame_context(registers: &user_regs_struct, state_at: u64, mask: u64, trampoline: u64) -> Vec<u8> {
    const HAS_STATE_AND_STACK_SEGMENT: u64 = 0b111;
    /// The kernel ignores a signal stack with flags that it does not know, and so keeps the thread's.
    const NO_SUCH_FLAGS: u64 = 0x7fff;
    const SYSCALL_LEN: u64 = 2;
    const SIGINFO_WORDS: usize = 16;
    let user_regs_struct {
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        rdi,
        rsi,
        rbp,
        rbx,
        rdx,
        mut rax,
        rcx,
        rsp,
        mut rip,
        eflags,
        cs,
        ss,
        ..
    } = *registers;
    if will_restart(registers) {
        (rax, rip) = (registers.orig_rax, rip - SYSCALL_LEN);
    }
    let head = [trampoline, HAS_STATE_AND_STACK_SEGMENT, 0, 0, NO_SUCH_FLAGS, 0];
    let general =
        [r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, eflags, cs | ss << 48];
    let rest = [0, 0, 0, 0, state_at, 0, 0, 0, 0, 0, 0, 0, 0, mask];
    [&head[..], &general, &rest, &[0; SIGINFO_WORDS]].concat().into_iter().flat_map(u64::to_le_bytes).collect()
}
