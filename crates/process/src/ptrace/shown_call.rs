//! A thread's `syscall` file, read without allocating.

use std::ffi::CStr;
use std::io::Write;

use slowcall_intercept::seccomp::SystemCall;

use crate::arch::KnownCall;
use crate::sys::{self, Descriptor};

/// The system call in which a thread is blocked.
pub fn of(tid: u32) -> Option<KnownCall> {
    let mut path = [0u8; 32];
    write!(&mut path[..], "/proc/{tid}/syscall").ok()?;
    let file = Descriptor::open(CStr::from_bytes_until_nul(&path).ok()?, libc::O_RDONLY).ok()?;
    let mut line = [0u8; 192];
    // SAFETY: it writes at most `line`.
    let len = unsafe { sys::call(libc::SYS_read, [file.number(), line.as_mut_ptr() as usize, line.len()]) }.ok()?;
    parse(str::from_utf8(&line[..len]).ok()?)
}

/// The line has the call's number and its arguments, or else -1, and then two registers.
fn parse(line: &str) -> Option<KnownCall> {
    let mut words = line.split_ascii_whitespace();
    let number = words.next()?.parse::<u32>().ok()?.into();
    let mut values = [0; 8];
    for value in &mut values {
        *value = u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?;
    }
    let [arguments @ .., stack_pointer, address] = values;
    Some(KnownCall { call: SystemCall { number, arguments, address }, stack_pointer })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_thread_in_a_call_shows_one() {
        let lines = ["22 0x1f 0x0 0x1 0x0 0x0 0x8 0x7ff0 0x4000\n", "-1 0x7ff0 0x4000\n", "running\n"];
        let call = SystemCall { number: 22, arguments: [0x1f, 0, 1, 0, 0, 8], address: 0x4000 };
        assert_eq!(lines.map(parse), [Some(KnownCall { call, stack_pointer: 0x7ff0 }), None, None]);
    }
}
