//! What the code shows of the register that a result comes in.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::instruction::{self, NEAR_CALL, NEAR_JUMP, NEAR_JUMP_LEN};
use super::scan::Scan;
use crate::answers::{Callers, Use};
use crate::image::{Image, MAX_DECODED};

/// How many instructions after a call are searched for a use of its result.
const MOST_STEPS: usize = 64;
/// How many of a function's callers are looked at.
const MOST_CALLERS: usize = 64;

fn result_register(is_float: bool) -> Register {
    if is_float { Register::ZMM0 } else { Register::RAX }
}

impl Image<'_> {
    pub(crate) fn writes_result_register(&self, entry: u64, is_float: bool) -> bool {
        let Some(function) = self.function_from(entry) else { return false };
        let register = result_register(is_float);
        let mut factory = InstructionInfoFactory::new();
        self.decoder(entry..function.end.min(entry + MAX_DECODED)).into_iter().any(|instruction| {
            let mut used = factory.info(&instruction).used_registers().iter();
            used.any(|used| used.register().full_register() == register && is_write(used.access()))
        })
    }

    /// Whether the function puts a value there that nothing but a caller can read.
    pub(crate) fn sets_before_returning(&self, entry: u64, is_float: bool) -> bool {
        let register = result_register(is_float);
        let Some(function) = self.function_from(entry) else { return false };
        let mut factory = InstructionInfoFactory::new();
        let mut is_unread = false;
        // An instruction may be there only for the flags that it sets.
        let mut flags = 0;
        for instruction in self.decoder(entry..function.end.min(entry + MAX_DECODED)) {
            match instruction.flow_control() {
                FlowControl::Return if is_unread => return true,
                FlowControl::Next if computes(&instruction, register, &mut factory) => {
                    is_unread = true;
                    flags = instruction.rflags_modified();
                }
                FlowControl::Next => {
                    is_unread &= instruction.rflags_read() & flags == 0;
                    is_unread &= use_by(&instruction, register, &mut factory) == Use::Keeps;
                }
                _ => is_unread = false,
            }
        }
        false
    }

    pub(crate) fn callers(&self, scan: &Scan, entry: u64, is_float: bool) -> Callers {
        let register = result_register(is_float);
        let at_entry = entry..entry.saturating_add(1);
        let references = scan.displacements_into(&at_entry);
        let has_pointer = !references.is_empty() || !scan.pointers_into(&at_entry).is_empty();
        let mut callers = Callers {
            use_result: false,
            are_all_indirect: has_pointer && references.iter().all(|reference| reference.is_operand()),
            pass_result_on: Vec::new(),
        };
        for reference in references.iter().take(MOST_CALLERS) {
            let usage = match reference.opcode {
                NEAR_CALL => self.use_from(reference.source + NEAR_JUMP_LEN, register),
                NEAR_JUMP => Use::Keeps,
                _ => continue,
            };
            match usage {
                Use::Reads => callers.use_result = true,
                Use::Overwrites => {}
                Use::Keeps => {
                    let caller = self.region(reference.source).filter(|region| region.is_function);
                    callers.pass_result_on.extend(caller.map(|caller| caller.range.start));
                }
            }
        }
        callers
    }

    /// What the code from `start` on does with the value in `register`. It keeps it if some path returns with it.
    fn use_from(&self, start: u64, register: Register) -> Use {
        let Some(function) = self.region(start) else { return Use::Overwrites };
        let mut factory = InstructionInfoFactory::new();
        let mut outcome = Use::Overwrites;
        let mut pending = Vec::from([start]);
        for _ in 0..MOST_STEPS {
            let Some(address) = pending.pop() else { break };
            if !function.range.contains(&address) {
                continue;
            }
            let instruction = self.decoder(address..function.range.end).decode();
            match (use_by(&instruction, register, &mut factory), instruction.flow_control()) {
                (Use::Reads, _) => return Use::Reads,
                (Use::Overwrites, _) => {}
                (_, FlowControl::Return) => outcome = Use::Keeps,
                (_, FlowControl::Next | FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) => {
                    pending.extend(instruction::jump_target(&instruction));
                    pending.extend(instruction::falls_through(&instruction).then(|| instruction.next_ip()));
                }
                _ => {}
            }
        }
        outcome
    }
}

/// Whether the instruction has no effect but to put a value in `register`. A `pop` may only be freeing its slot.
fn computes(instruction: &Instruction, register: Register, factory: &mut InstructionInfoFactory) -> bool {
    let info = factory.info(instruction);
    let mut written = info.used_registers().iter().filter(|used| is_write(used.access()));
    // A volatile load is kept for its own sake, and nothing tells it from another but that it is rarely from the stack.
    let is_load = instruction.op1_kind() == OpKind::Memory
        && info.op0_access() == OpAccess::Write
        && instruction.mnemonic() != Mnemonic::Lea
        && !matches!(instruction.memory_base(), Register::RSP | Register::RBP);
    instruction.op0_register().full_register() == register
        && is_write(info.op0_access())
        && written.all(|used| used.register().full_register() == register)
        && info.used_memory().iter().all(|used| !is_write(used.access()))
        && !is_load
}

fn use_by(instruction: &Instruction, register: Register, factory: &mut InstructionInfoFactory) -> Use {
    use Mnemonic::{Cvtsd2ss, Cvtsi2sd, Cvtsi2ss, Cvtss2sd, Nop, Push, Sbb, Sqrtsd, Sqrtss, Vcvtsi2sd, Vcvtsi2ss};
    let is_operand = |index| instruction.op_register(index).full_register() == register;
    match instruction.mnemonic() {
        Nop => return Use::Keeps,
        // These name the register without caring what is in it: to align the stack, or to fill its other recording slots.
        Push | Cvtsi2sd | Cvtsi2ss | Vcvtsi2sd | Vcvtsi2ss if is_operand(0) => return Use::Overwrites,
        Vcvtsi2sd | Vcvtsi2ss if is_operand(1) => return Use::Keeps,
        Cvtsd2ss | Cvtss2sd | Sqrtsd | Sqrtss if is_operand(0) && !is_operand(1) => return Use::Overwrites,
        Sbb if is_operand(0) && is_operand(1) => return Use::Overwrites,
        _ => {}
    }
    let mut usage = Use::Keeps;
    for used in factory.info(instruction).used_registers() {
        match used.access() {
            _ if used.register().full_register() != register => {}
            OpAccess::Read | OpAccess::ReadWrite | OpAccess::ReadCondWrite => return Use::Reads,
            _ => usage = Use::Overwrites,
        }
    }
    usage
}

fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x1000;
    /// `add %edi, %eax; mov %eax, (%rsi); ret`, which may or may not mean to return the sum.
    const AMBIGUOUS: &[u8] = &[0x01, 0xf8, 0x89, 0x06, 0xc3];
    /// A call of that function, from right after it.
    const CALL: &[u8] = &[0xe8, 0xf6, 0xff, 0xff, 0xff];

    /// Whether the first of these functions is found to deliver its result.
    fn delivers(functions: &[&[u8]]) -> bool {
        let bytes = functions.concat();
        let mut ranges = Vec::new();
        let mut end = START;
        for function in functions {
            ranges.push(end..end + function.len() as u64);
            end += function.len() as u64;
        }
        let code = std::iter::once(START..end).collect();
        let image = Image { segments: Vec::from([(START, &bytes[..])]), code, functions: &ranges };
        image.delivered_results(&[(START, false)]).contains(&START)
    }

    #[test]
    fn a_value_that_only_a_caller_can_read_is_the_result() {
        // lea 1(%rdi), %eax; ret
        assert!(delivers(&[&[0x8d, 0x47, 0x01, 0xc3]]));
    }

    #[test]
    fn a_pop_that_frees_a_slot_is_no_result() {
        // push %rax; pop %rax; ret
        assert!(!delivers(&[&[0x50, 0x58, 0xc3]]));
    }

    #[test]
    fn a_caller_that_reads_the_register_proves_the_result() {
        // mov %eax, %ebx; ret
        assert!(delivers(&[AMBIGUOUS, &[CALL, &[0x89, 0xc3, 0xc3]].concat()]));
    }

    #[test]
    fn a_caller_that_clears_the_register_proves_nothing() {
        // xor %eax, %eax; ret
        assert!(!delivers(&[AMBIGUOUS, &[CALL, &[0x31, 0xc0, 0xc3]].concat()]));
    }

    #[test]
    fn a_result_is_followed_through_a_caller_that_returns_it() {
        // call of the middle function; mov %eax, %ebx; ret
        let outer = [0xe8, 0xf5, 0xff, 0xff, 0xff, 0x89, 0xc3, 0xc3];
        assert!(delivers(&[AMBIGUOUS, &[CALL, &[0xc3]].concat(), &outer]));
    }
}
