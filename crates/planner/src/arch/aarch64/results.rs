//! What the code shows of the register that a result comes in.

use slowcall_a64::{Flow, Instruction, LEN, Register};

use super::decode::jump_target;
use super::scan::Scan;
use crate::answers::{Callers, Use};
use crate::image::Image;

/// How many instructions after a call are searched for a use of its result.
const MOST_STEPS: usize = 64;
/// How many of a function's callers are looked at.
const MOST_CALLERS: usize = 64;

fn result_register(is_float: bool) -> Register {
    if is_float { Register::V0 } else { Register::X0 }
}

impl Image<'_> {
    pub(crate) fn writes_result_register(&self, entry: u64, is_float: bool) -> bool {
        self.code_from(entry).any(|(_, instruction)| instruction.written().contains(result_register(is_float)))
    }

    /// Whether the function puts a value there that nothing but a caller can read.
    pub(crate) fn sets_before_returning(&self, entry: u64, is_float: bool) -> bool {
        let register = result_register(is_float);
        let mut is_unread = false;
        for (_, instruction) in self.code_from(entry) {
            match instruction.flow() {
                Flow::Return if is_unread => return true,
                Flow::Next if computes(instruction, register) => is_unread = true,
                Flow::Next => {
                    is_unread &= use_by(instruction, register) == Use::Keeps && !is_opaque(instruction, register)
                }
                _ => is_unread = false,
            }
        }
        false
    }

    pub(crate) fn callers(&self, scan: &Scan, entry: u64, is_float: bool) -> Callers {
        let branches = scan.branches_into(entry..entry.saturating_add(1));
        let mut callers =
            Callers { use_result: false, are_all_indirect: branches.is_empty(), pass_result_on: Vec::new() };
        for branch in branches.iter().take(MOST_CALLERS) {
            let is_call = self.instruction_at(branch.from).is_some_and(Instruction::is_call);
            match if is_call { self.use_from(branch.from + LEN, result_register(is_float)) } else { Use::Keeps } {
                Use::Reads => callers.use_result = true,
                Use::Overwrites => {}
                Use::Keeps => {
                    let caller = self.region(branch.from).filter(|region| region.is_function);
                    callers.pass_result_on.extend(caller.map(|caller| caller.range.start));
                }
            }
        }
        callers
    }

    /// What the code from `start` on does with the value in `register`. It keeps it if some path returns with it.
    fn use_from(&self, start: u64, register: Register) -> Use {
        let Some(function) = self.region(start) else { return Use::Overwrites };
        let mut outcome = Use::Overwrites;
        let mut pending = Vec::from([start]);
        for _ in 0..MOST_STEPS {
            let Some(address) = pending.pop() else { break };
            let Some(instruction) = self.instruction_at(address).filter(|_| function.range.contains(&address)) else {
                continue;
            };
            match (use_by(instruction, register), instruction.flow()) {
                (Use::Reads, _) => return Use::Reads,
                (Use::Overwrites, _) => {}
                (_, Flow::Return) => outcome = Use::Keeps,
                (_, Flow::Next | Flow::Conditional(_) | Flow::Jump(_)) => {
                    pending.extend(jump_target(address, instruction));
                    pending.extend(instruction.falls_through().then_some(address + LEN));
                }
                _ => {}
            }
        }
        outcome
    }
}

/// Whether the instruction has no effect but to put a value in `register`.
fn computes(instruction: Instruction, register: Register) -> bool {
    // A volatile load is kept for its own sake, and nothing tells it from another but that it is rarely from the stack.
    let is_from_frame = |base| [Register::STACK_POINTER, Register::FRAME_POINTER].contains(&base);
    let has_other_purpose = match instruction.access() {
        Some(access) => !is_from_frame(access.base),
        None => instruction.touches_memory() || instruction.sets_flags() || instruction == Instruction::SYSTEM_CALL,
    };
    instruction.written().is_only(register) && !has_other_purpose
}

/// Whether it may read the register in a way that the decoder does not vouch for, as a third operand or an index.
fn is_opaque(instruction: Instruction, register: Register) -> bool {
    let has_plain_operands =
        instruction.added().is_some() || instruction.access().is_some_and(|it| it.offset.is_some());
    !has_plain_operands && instruction.moved().is_none() && instruction.may_name(register)
}

fn use_by(instruction: Instruction, register: Register) -> Use {
    match (instruction.read().contains(register), instruction.written().contains(register)) {
        (true, _) => Use::Reads,
        (false, true) => Use::Overwrites,
        (false, false) => Use::Keeps,
    }
}
