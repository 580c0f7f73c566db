//! Runs a seccomp filter on a system call, as the kernel would.

#![forbid(unsafe_code)]

use crate::arch::syscall::AUDIT_ARCH;

/// The most instructions that the kernel takes in one filter.
pub const LONGEST_FILTER: usize = 4096;

/// The kernel's `seccomp_data`: what a filter can see of a system call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SystemCall {
    /// Its number.
    pub number: i64,
    /// The address of the instruction after it.
    pub address: u64,
    /// Its arguments.
    pub arguments: [u64; 6],
}

impl SystemCall {
    const SIZE: u32 = 64;

    /// The 32 bits at this offset in `seccomp_data`.
    fn field(&self, offset: u32) -> Option<u32> {
        let word = match offset / 8 {
            0 => u64::from(self.number as u32) | u64::from(AUDIT_ARCH) << 32,
            1 => self.address,
            index => *self.arguments.get(index as usize - 2)?,
        };
        Some((word >> (offset % 8 * 8)) as u32)
    }
}

/// What a filter has the kernel do with a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Make it.
    Allow,
    /// Fail it with an error number.
    Fail,
    /// Kill the caller, send it a signal, or tell another process. A malformed filter counts as this too.
    Intervene,
}

/// Runs the classic BPF program whose instructions `fetch` gives by index, each as the 8 bytes of a `sock_filter`.
pub fn run(fetch: impl Fn(usize) -> Option<u64>, call: &SystemCall) -> Action {
    match result_of(fetch, call).map(|result| result & libc::SECCOMP_RET_ACTION_FULL) {
        Some(libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG) => Action::Allow,
        Some(libc::SECCOMP_RET_ERRNO) => Action::Fail,
        _ => Action::Intervene,
    }
}

/// Every jump is forwards, so the loop ends.
fn result_of(fetch: impl Fn(usize) -> Option<u64>, call: &SystemCall) -> Option<u32> {
    const CLASS: u32 = 0x07;
    const MODE: u32 = 0xe0;
    const OPERATION: u32 = 0xf0;
    const RETURNS_ACCUMULATOR: u32 = 0x10;
    const TO_ACCUMULATOR: u32 = 0x80;
    let mut accumulator = 0u32;
    let mut index = 0u32;
    let mut scratch = [0u32; 16];
    let mut next = 0;
    loop {
        let [code, _, if_true, if_false, constant @ ..] = fetch(next)?.to_le_bytes();
        let code = u32::from(code);
        let constant = u32::from_le_bytes(constant);
        let operand = if code & libc::BPF_X == 0 { constant } else { index };
        let load = |scratch: &[u32]| match code & MODE {
            libc::BPF_ABS => call.field(constant),
            libc::BPF_IMM => Some(constant),
            libc::BPF_MEM => scratch.get(constant as usize).copied(),
            libc::BPF_LEN => Some(SystemCall::SIZE),
            _ => None,
        };
        next += 1;
        match code & CLASS {
            libc::BPF_LD => accumulator = load(&scratch)?,
            libc::BPF_LDX => index = load(&scratch)?,
            libc::BPF_ST => *scratch.get_mut(constant as usize)? = accumulator,
            libc::BPF_STX => *scratch.get_mut(constant as usize)? = index,
            libc::BPF_ALU => accumulator = calculate(code & OPERATION, accumulator, operand)?,
            libc::BPF_JMP if code & OPERATION == libc::BPF_JA => next += constant as usize,
            libc::BPF_JMP if compare(code & OPERATION, accumulator, operand)? => next += usize::from(if_true),
            libc::BPF_JMP => next += usize::from(if_false),
            libc::BPF_RET if code & RETURNS_ACCUMULATOR != 0 => return Some(accumulator),
            libc::BPF_RET => return Some(constant),
            _ if code & TO_ACCUMULATOR != 0 => accumulator = index,
            _ => index = accumulator,
        }
    }
}

fn calculate(operation: u32, left: u32, right: u32) -> Option<u32> {
    match operation {
        libc::BPF_ADD => Some(left.wrapping_add(right)),
        libc::BPF_SUB => Some(left.wrapping_sub(right)),
        libc::BPF_MUL => Some(left.wrapping_mul(right)),
        libc::BPF_DIV => left.checked_div(right),
        libc::BPF_AND => Some(left & right),
        libc::BPF_OR => Some(left | right),
        libc::BPF_XOR => Some(left ^ right),
        libc::BPF_LSH => Some(left.wrapping_shl(right)),
        libc::BPF_RSH => Some(left.wrapping_shr(right)),
        libc::BPF_NEG => Some(left.wrapping_neg()),
        _ => None,
    }
}

fn compare(operation: u32, left: u32, right: u32) -> Option<bool> {
    match operation {
        libc::BPF_JEQ => Some(left == right),
        libc::BPF_JGT => Some(left > right),
        libc::BPF_JGE => Some(left >= right),
        libc::BPF_JSET => Some(left & right != 0),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use libc::*;

    use super::{Action, SystemCall, run};

    fn jump(code: u32, constant: u32, if_true: u8, if_false: u8) -> u64 {
        u64::from(code) | u64::from(if_true) << 16 | u64::from(if_false) << 24 | u64::from(constant) << 32
    }

    fn statement(code: u32, constant: u32) -> u64 {
        jump(code, constant, 0, 0)
    }

    fn action(filter: &[u64], number: i64, first_argument: u64) -> Action {
        let call = SystemCall { number, address: 0, arguments: [first_argument, 0, 0, 0, 0, 0] };
        run(|index| filter.get(index).copied(), &call)
    }

    /// A filter that gives `result` when the field at `offset` is `value`, and allows the rest.
    fn singling_out(offset: u32, value: u32, result: u32) -> [u64; 4] {
        [
            statement(BPF_LD | BPF_W | BPF_ABS, offset),
            jump(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
            statement(BPF_RET | BPF_K, result),
            statement(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        ]
    }

    #[test]
    fn a_filter_tells_calls_apart_by_number() {
        let filter = singling_out(0, SYS_socket as u32, SECCOMP_RET_KILL_PROCESS);
        assert_eq!(action(&filter, SYS_socket, 0), Action::Intervene);
        assert_eq!(action(&filter, SYS_read, 0), Action::Allow);
    }

    #[test]
    fn a_filter_sees_the_upper_half_of_an_argument() {
        let filter = singling_out(20, 7, SECCOMP_RET_ERRNO | EPERM as u32);
        assert_eq!(action(&filter, SYS_read, 7 << 32), Action::Fail);
        assert_eq!(action(&filter, SYS_read, 7), Action::Allow);
    }

    #[test]
    fn a_signal_or_a_notification_is_an_intervention() {
        for result in [SECCOMP_RET_TRAP, SECCOMP_RET_TRACE, SECCOMP_RET_USER_NOTIF, SECCOMP_RET_KILL_THREAD] {
            assert_eq!(action(&singling_out(0, 0, result), 0, 0), Action::Intervene);
        }
    }

    #[test]
    fn a_result_can_be_calculated_through_both_registers_and_scratch_memory() {
        let filter = [
            statement(BPF_LD | BPF_W | BPF_ABS, 16),
            statement(BPF_MISC, 0),
            statement(BPF_STX, 3),
            statement(BPF_LD | BPF_MEM, 3),
            statement(BPF_ALU | BPF_LSH | BPF_K, 16),
            statement(BPF_RET | 0x10, 0),
        ];
        assert_eq!(action(&filter, 0, 0x7fff), Action::Allow);
        assert_eq!(action(&filter, 0, 0x0005), Action::Fail);
    }

    #[test]
    fn a_filter_that_runs_off_its_end_allows_nothing() {
        assert_eq!(action(&[statement(BPF_LD | BPF_IMM, SECCOMP_RET_ALLOW)], 0, 0), Action::Intervene);
    }
}
