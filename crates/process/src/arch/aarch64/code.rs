//! The short runs of instructions that a tracer recognises or writes.

use slowcall_a64::{Addresses, Content, Instruction, LEN, Register};

use super::registers::{NUMBER, Phase, Registers};

/// The kernel's trampoline, to which signal handlers return: `mov x8, #139; svc #0`.
pub const SIGNAL_TRAMPOLINE: &[u8] = &0xd400_0001_d280_1168_u64.to_le_bytes();

/// The address of the word that has `errno`'s offset, from the code of `__errno_location` at `address`.
pub fn errno_slot(address: u64, code: &[u8]) -> Option<u64> {
    let mut addresses = Addresses::default();
    Instruction::all(address, code).take_while(|(_, instruction)| instruction.falls_through()).find_map(|(at, load)| {
        addresses.step(at, load);
        match addresses.content(load.access()?.registers[0]?)? {
            Content::Loaded(slot) => Some(slot),
            Content::Address(_) => None,
        }
    })
}

/// Where a thread that is within this edit must go when it is undone. Until its jump, a far patch changes only x16.
pub fn ways_out(address: u64, replacement: &[u8]) -> impl Iterator<Item = (u64, u64)> + use<> {
    (1..replacement.len() as u64 / LEN).map(move |index| (address + index * LEN, address))
}

/// The address that the kernel reports for the system call of a [`system_call_stub`] at `stub`.
pub fn system_call_address(stub: u64) -> u64 {
    stub + LEN
}

/// `first`, then loads of these registers with these values, and `last`.
fn with_loads(first: &[Instruction], loads: &[(Register, u64)], last: Instruction) -> Vec<u8> {
    let values_at = ((first.len() + loads.len() + 1) as u64 * LEN).next_multiple_of(8);
    let load = |(&(register, _), index): (&(Register, u64), u64)| {
        Instruction::load_literal(register, (values_at + index * 8 - (first.len() as u64 + index) * LEN) as u32)
    };
    let instructions = first.iter().copied().chain(loads.iter().zip(0..).map(load)).chain([last]);
    let mut code: Vec<u8> = instructions.flat_map(|instruction| instruction.0.to_le_bytes()).collect();
    code.resize(values_at as usize, 0);
    code.extend(loads.iter().flat_map(|(_, value)| value.to_le_bytes()));
    code
}

/// Code that makes a system call, restores the registers that this takes, and goes on as the thread would have.
///
/// The way back costs x17. A thread takes it only if its tracer has died.
pub fn system_call_stub(registers: &Registers) -> Vec<u8> {
    let taken = [0, 1, 2, 3, 4, 5, 7, NUMBER].map(|index| (Register(index as u16), registers.all.regs[index]));
    let loads = [&taken[..], &[(Register::X17, registers.all.pc)]].concat();
    with_loads(&[Instruction::SYSTEM_CALL], &loads, Instruction::return_to(Register::X17))
}

/// Code for a function to return to. It makes the system call `number`, and goes on at `return_address` with every
/// register as it was. Meanwhile x0, x8 and x7 are on top of the stack.
pub fn return_trap(number: i64, return_address: u64) -> Vec<u8> {
    let call = [
        0xa9be_23e0,                        // stp x0, x8, [sp, #-32]!
        0xf900_0be7,                        // str x7, [sp, #16]
        0xd280_0008 | (number as u32) << 5, // mov x8, #number
        Instruction::SYSTEM_CALL.0,
        0xa8c2_23e0, // ldp x0, x8, [sp], #32
    ];
    with_loads(&call.map(Instruction), &[(Register::LINK, return_address)], Instruction::return_to(Register::LINK))
}

/// The registers at the end of a [`return_trap`], from those at its system call and the top of the stack there.
pub fn after_return_trap(registers: &Registers, saved: [u64; 3], return_address: u64) -> Registers {
    let mut after = *registers;
    for (index, value) in [0, NUMBER, 7, 30].into_iter().zip(saved.into_iter().chain([return_address])) {
        after.all.regs[index] = value;
    }
    after.all.pc = return_address;
    after.all.sp += 32;
    after.phase = Phase::Outside;
    after
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stub_fits_where_the_call_routine_does() {
        assert!(system_call_stub(&Registers::default()).len() <= super::super::call_routine::LEN);
    }

    #[test]
    fn a_thread_within_a_far_patch_goes_back_to_its_start() {
        assert_eq!(Vec::from_iter(ways_out(0x100, &[0; 12])), [(0x104, 0x100), (0x108, 0x100)]);
    }
}
