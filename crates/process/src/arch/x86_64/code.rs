//! The short runs of instructions that a tracer recognises or writes.

use libc::user_regs_struct;

use super::registers::{NO_SYSTEM_CALL, Registers, SYSCALL_LEN};

/// The C library's trampoline, to which signal handlers return: `mov rax, 15; syscall`.
pub const SIGNAL_TRAMPOLINE: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
/// The start of the instruction in `__errno_location` that loads `errno`'s offset: `mov rax, [rip + ...]`.
const ERRNO_OFFSET_LOAD: &[u8] = b"\x48\x8b\x05";

const SYSCALL: &[u8] = b"\x0f\x05";

/// The address of the word that has `errno`'s offset, from the code of `__errno_location` at `address`.
pub fn errno_slot(address: u64, code: &[u8]) -> Option<u64> {
    (0..code.len()).find_map(|offset| relative_operand(address + offset as u64, &code[offset..], ERRNO_OFFSET_LOAD))
}

/// Where a thread that is within this edit must go when it is undone. It may be halfway, at a jump in padding.
pub fn ways_out(address: u64, replacement: &[u8]) -> impl Iterator<Item = (u64, u64)> + use<> {
    jump_target(address, replacement).map(|target| (address, target)).into_iter()
}

/// Where a jump leads, if these bytes start with one and are at `address`.
fn jump_target(address: u64, bytes: &[u8]) -> Option<u64> {
    relative_operand(address, bytes, b"\xe9")
}

fn relative_operand(address: u64, bytes: &[u8], opcode: &[u8]) -> Option<u64> {
    let distance: [u8; 4] = *bytes.strip_prefix(opcode)?.first_chunk()?;
    let end = address.wrapping_add((opcode.len() + distance.len()) as u64);
    Some(end.wrapping_add_signed(i32::from_le_bytes(distance).into()))
}

/// `jmp [rip]`, and the address that it reads.
fn jump_to(address: u64) -> Vec<u8> {
    [&b"\xff\x25\0\0\0\0"[..], &address.to_le_bytes()].concat()
}

/// The address that the kernel reports for the system call of a [`system_call_stub`] at `stub`.
pub fn system_call_address(stub: u64) -> u64 {
    stub + SYSCALL_LEN
}

/// Code that makes a system call, restores the registers that this takes, and goes on as the thread would have.
pub fn system_call_stub(registers: &Registers) -> Vec<u8> {
    let at = registers.restarted();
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
    let mut code = SYSCALL.to_vec();
    for (opcode, value) in loads {
        code.extend(opcode);
        code.extend(value.to_le_bytes());
    }
    code.extend(jump_to(at.rip));
    code
}

/// Code for a function to return to. It makes the system call `number`, and goes on at `return_address` with every
/// register as it was.
///
/// ```text
/// the caller's stack pointer ─►  ┌─────┐
///                                │ rax │  where the return address was
///                                │ rcx │
///                                │ r11 │
/// during the system call ─────►  └─────┘
/// ```
pub fn return_trap(number: i64, return_address: u64) -> Vec<u8> {
    /// `push rax; push rcx; push r11`.
    const SAVE: &[u8] = b"\x50\x51\x41\x53";
    /// `mov eax,` without its operand.
    const LOAD_NUMBER: &[u8] = b"\xb8";
    /// `pop r11; pop rcx; pop rax`.
    const RESTORE: &[u8] = b"\x41\x5b\x59\x58";
    [SAVE, LOAD_NUMBER, &(number as u32).to_le_bytes(), SYSCALL, RESTORE, &jump_to(return_address)].concat()
}

/// The registers at the end of a [`return_trap`], from those at its system call and the top of the stack there.
pub fn after_return_trap(registers: &Registers, saved: [u64; 3], return_address: u64) -> Registers {
    let [r11, rcx, rax] = saved;
    let rsp = registers.stack_pointer() + size_of_val(&saved) as u64;
    Registers(user_regs_struct { rip: return_address, rsp, rax, rcx, r11, orig_rax: NO_SYSTEM_CALL, ..registers.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_counts_from_its_end() {
        // jmp -0x10
        assert_eq!(jump_target(0x1000, b"\xe9\xf0\xff\xff\xff"), Some(0xff5));
    }

    #[test]
    fn a_call_is_no_jump() {
        assert_eq!(jump_target(0x1000, b"\xe8\xf0\xff\xff\xff"), None);
    }

    #[test]
    fn the_stub_fits_where_the_call_routine_does() {
        assert!(system_call_stub(&Registers::default()).len() <= super::super::call_routine::LEN);
    }
}
