//! Works out the system calls with which a continuation finishes a transfer that a stop has cut short.

use core::mem::offset_of;

use slowcall_intercept::seccomp::SystemCall;

use super::transfer::Bytes;
use crate::arch::continuation::{NO_SECOND_CALL, Record};

/// Gives the arguments that ask for the rest of `call`, if there is any, and completes the record for them.
///
/// The record is going to be at `record_at`. `read` gives two words of the process's memory.
pub fn plan_rest(
    record: &mut Record,
    record_at: u64,
    call: SystemCall,
    bytes: Bytes,
    read: impl Fn(u64) -> Option<[u64; 2]>,
) -> Option<[u64; 6]> {
    let mut arguments = call.arguments;
    let left_of = |total: u64| total.checked_sub(record.moved).filter(|&left| left != 0);
    let element_at = record_at + offset_of!(Record, element) as u64;
    match bytes {
        Bytes::Buffer(index) => {
            arguments[index + 1] = left_of(arguments[index + 1])?;
            arguments[index] += record.moved;
        }
        Bytes::Counted => arguments[3] = left_of(arguments[3])?,
        Bytes::Vector => {
            record.second_call = split_vector(record, arguments[1], arguments[2], read)?;
            arguments[1] = element_at;
            arguments[2] = 1;
        }
        Bytes::Message => {
            let [vector, count] = read(arguments[1] + offset_of!(libc::msghdr, msg_iov) as u64)?;
            let [control, _len] = read(arguments[1] + offset_of!(libc::msghdr, msg_control) as u64)?;
            // The kernel has overwritten the size of the room for control messages, which the rest could bring.
            if call.number == libc::SYS_recvmsg && control != 0 {
                return None;
            }
            let [later, later_count] = split_vector(record, vector, count, read)?;
            record.messages = [[0, 0, element_at, 1, 0, 0, 0], [0, 0, later, later_count, 0, 0, 0]];
            arguments[1] = record_at + offset_of!(Record, messages) as u64;
            record.second_call = [arguments[1] + size_of::<libc::msghdr>() as u64, arguments[2]];
        }
    }
    Some(arguments)
}

/// Records the rest of the element that was cut, and gives the address and number of the elements after it.
fn split_vector(
    record: &mut Record,
    vector: u64,
    count: u64,
    read: impl Fn(u64) -> Option<[u64; 2]>,
) -> Option<[u64; 2]> {
    const ELEMENT: u64 = size_of::<libc::iovec>() as u64;
    let mut passed = record.moved;
    for index in 0..count {
        let [start, len] = read(vector + index * ELEMENT)?;
        if passed < len {
            let next = index + 1;
            record.element = [start + passed, len - passed];
            record.first_len = if next < count { len - passed } else { NO_SECOND_CALL };
            return Some([vector + next * ELEMENT, count - next]);
        }
        passed -= len;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three elements of ten bytes, at address zero.
    const VECTOR: [[u64; 2]; 3] = [[0x100, 10], [0x200, 10], [0x300, 10]];

    fn plan(moved: u64, bytes: Bytes, second: u64, third: u64) -> (Option<[u64; 6]>, Record) {
        let mut record = Record { moved, ..Record::default() };
        let call = SystemCall { arguments: [1, second, third, 0, 0, 0], ..SystemCall::default() };
        let read = |address: u64| VECTOR.get(address as usize / 16).copied();
        (plan_rest(&mut record, 0x8000, call, bytes, read), record)
    }

    #[test]
    fn a_buffer_goes_on_where_it_was_cut() {
        assert_eq!(plan(30, Bytes::Buffer(1), 0x100, 100).0, Some([1, 0x100 + 30, 70, 0, 0, 0]));
    }

    #[test]
    fn a_whole_buffer_has_no_rest() {
        assert_eq!(plan(100, Bytes::Buffer(1), 0x100, 100).0, None);
    }

    #[test]
    fn a_vector_goes_on_within_an_element_and_then_after_it() {
        let (_, record) = plan(14, Bytes::Vector, 0, 3);
        assert_eq!((record.element, record.first_len, record.second_call), ([0x204, 6], 6, [32, 1]));
    }

    #[test]
    fn the_last_element_needs_no_second_call() {
        assert_eq!(plan(25, Bytes::Vector, 0, 3).1.first_len, NO_SECOND_CALL);
    }
}
