//! How glibc scrambles the pointers in a `jmp_buf`: an exclusive-or with a secret.
//!
//! The secret is in a private variable, so it is worked out from a `jmp_buf` whose contents are known.

use core::arch::asm;

const PROGRAM_COUNTER_AT: usize = 11;
const STACK_POINTER_AT: usize = 13;
const BUFFER_WORDS: usize = 39;

/// The secret of one C library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointerGuard(pub usize);

impl PointerGuard {
    /// Has the C library fill a `jmp_buf`. It fails if that was scrambled in some other way.
    ///
    /// # Safety
    /// `setjmp` must be the address of glibc's `_setjmp`.
    pub unsafe fn learn(setjmp: usize) -> Option<Self> {
        let mut buffer = [0usize; BUFFER_WORDS];
        let stack_pointer: usize;
        let return_address: usize;
        // SAFETY: `_setjmp` writes only the buffer, and returns just once, as nothing ever jumps there.
        unsafe {
            asm!(
                "blr {setjmp}",
                "2:",
                "mov x1, sp",
                "adr x2, 2b",
                setjmp = in(reg) setjmp,
                in("x0") buffer.as_mut_ptr(),
                lateout("x1") stack_pointer,
                lateout("x2") return_address,
                clobber_abi("C"),
            );
        }
        // One pointer gives the secret, and the other confirms it.
        let secret = buffer[STACK_POINTER_AT] ^ stack_pointer;
        (buffer[PROGRAM_COUNTER_AT] ^ secret == return_address).then_some(Self(secret))
    }

    /// The stack pointer that a `longjmp` to `buffer` sets.
    ///
    /// # Safety
    /// `buffer` must be the address of a `jmp_buf`.
    pub unsafe fn landing(self, buffer: usize) -> usize {
        // SAFETY: the caller's promise.
        self.0 ^ unsafe { (buffer as *const usize).add(STACK_POINTER_AT).read_unaligned() }
    }
}
