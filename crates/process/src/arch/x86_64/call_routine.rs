//! The code through which a borrowed thread calls a function, and the registers that it takes and gives.

use core::arch::naked_asm;

use libc::user_regs_struct;

use super::registers::{NO_SYSTEM_CALL, Registers};
use crate::arch::{Locks, Routine};

/// The length of [`code`].
pub const LEN: usize = 128;

/// Calls a function with a row of locks held, and then restores the thread from a signal context.
///
/// ```text
///         at the start                    at the end
/// rbx     the function, or zero for none  its result
/// r12     the first lock
/// r13     the number of locks             zero, unless one of them was taken
/// rbp     the number that are held
/// r14     the function that tries one
/// r15     the function that releases one
///
///                                 │ signal context  │
/// rsp at the start and the end ─► ├─────────────────┤
///                        rsp + 24 │ first argument  │
///                        rsp + 16 │ second argument │
///                        rsp +  8 │ third argument  │
///                                 │ padding         │
/// rsp during the calls ─────────► └─────────────────┘
/// ```
#[unsafe(naked)]
unsafe extern "C" fn call_with_locks() {
    naked_asm!(
        ".Lslowcall_call_with_locks:",
        "push rdi",
        "push rsi",
        "push rdx",
        "push rdx", // Aligns the stack.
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
        len = const LEN,
    )
}

/// The routine's bytes, which run at any address.
pub fn code() -> &'static [u8; LEN] {
    // SAFETY: the function is padded to this length, and code is readable.
    unsafe { &*(call_with_locks as *const [u8; LEN]) }
}

impl Routine {
    /// The registers with which the thread takes the locks, calls the function, and releases them.
    pub fn calling(&self, function: u64, arguments: [u64; 3], locks: Locks) -> Registers {
        let [rdi, rsi, rdx] = arguments;
        Registers(user_regs_struct { rbx: function, rbp: 0, rdi, rsi, rdx, ..self.at_start(locks) })
    }

    /// Those with which it only releases the locks, all of which it holds.
    pub fn releasing(&self, locks: Locks) -> Registers {
        Registers(user_regs_struct { rbx: 0, rbp: locks.count, ..self.at_start(locks) })
    }

    /// The function's result once the routine has ended, or `None` if a lock was taken.
    pub fn result(registers: &Registers) -> Option<u64> {
        (registers.0.r13 == 0).then_some(registers.0.rbx)
    }

    fn at_start(&self, locks: Locks) -> user_regs_struct {
        const TRAP_DIRECTION_AND_ALIGNMENT_FLAGS: u64 = 1 << 8 | 1 << 10 | 1 << 18;
        user_regs_struct {
            rip: self.address,
            rsp: self.context,
            r12: locks.first,
            r13: locks.count,
            r14: locks.try_lock,
            r15: locks.unlock,
            orig_rax: NO_SYSTEM_CALL,
            eflags: self.registers.0.eflags & !TRAP_DIRECTION_AND_ALIGNMENT_FLAGS,
            ..self.registers.0
        }
    }
}
