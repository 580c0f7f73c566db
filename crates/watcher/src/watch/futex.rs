//! Reads a futex wait, and the lock around it, for the thread that owns the lock.

use slowcall_profile::Lock;

use crate::kernel::SystemCall;

/// The words of a `pthread_mutex_t`.
pub const MUTEX_WORDS: usize = 5;

/// A system call that waits on a futex.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Futex {
    pub address: u64,
    /// No other process can wake it.
    pub is_private: bool,
    command: i32,
    /// The value that it had to have.
    expected: u32,
}

impl Futex {
    pub fn of(call: &SystemCall) -> Option<Self> {
        let [address, operation, expected, ..] = call.arguments;
        let operation = operation as i32;
        let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
        let command = operation & libc::FUTEX_CMD_MASK;
        (call.name == "futex").then_some(Self { address, is_private, command, expected: expected as u32 })
    }

    /// The kind of lock and the id that its owner knows itself by, if glibc's words at the futex name one.
    pub fn owner(self, words: [u64; MUTEX_WORDS]) -> Option<(Lock, u32)> {
        const FUTEX_LOCK_PI2: i32 = 13;
        /// The state of a mutex that has waiters.
        const CONTENDED: u32 = 2;
        /// The bits of a mutex's kind that glibc defines.
        const KINDS: u32 = 0x3ff;
        let halves = |word: u64| [word as u32, (word >> 32) as u32];
        let [[state, _], [owner, users], [kind, _], ..] = words.map(halves);
        let holder_in_state = state & libc::FUTEX_TID_MASK;
        let is_robust = state == self.expected && state & libc::FUTEX_WAITERS != 0 && holder_in_state == owner;
        if matches!(self.command, libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2) || is_robust {
            return Some((Lock::Mutex, holder_in_state));
        }
        let is_unlisted = words[3..] == [0, 0];
        if self.expected == CONTENDED && (1..1 << 16).contains(&users) && kind & !KINDS == 0 && is_unlisted {
            return Some((Lock::Mutex, owner));
        }
        // The kernel clears a thread's id when the thread ends, and wakes that futex as a shared one.
        (!self.is_private && state == self.expected && state > CONTENDED).then_some((Lock::Join, state))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRIVATE_WAIT: i32 = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;

    fn owner(operation: i32, expected: u64, words: [u64; MUTEX_WORDS]) -> Option<(Lock, u32)> {
        let call = SystemCall { name: "futex", arguments: [0x1000, operation as u64, expected, 0, 0, 0] };
        Futex::of(&call)?.owner(words)
    }

    #[test]
    fn a_mutex_names_its_owner() {
        assert_eq!(owner(PRIVATE_WAIT, 2, [2, 1 << 32 | 4242, 0, 0, 0]), Some((Lock::Mutex, 4242)));
    }

    #[test]
    fn the_lock_of_a_stream_is_no_mutex() {
        assert_eq!(owner(PRIVATE_WAIT, 2, [1 << 32 | 2, 0x7f12_0000_1092, 0, 0x7f12_0000_2000, 0]), None);
    }

    #[test]
    fn a_priority_inheriting_mutex_has_its_owner_in_the_futex() {
        assert_eq!(owner(libc::FUTEX_LOCK_PI, 0, [1 << 31 | 4242, 0, 0, 0, 0]), Some((Lock::Mutex, 4242)));
    }

    #[test]
    fn a_join_waits_on_the_threads_id() {
        assert_eq!(owner(libc::FUTEX_WAIT_BITSET, 4242, [4242, 0, 0, 0, 0]), Some((Lock::Join, 4242)));
    }
}
