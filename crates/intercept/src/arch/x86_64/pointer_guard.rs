//! How glibc scrambles the pointers in a `jmp_buf`: an exclusive-or with a secret, and then a rotation.
//!
//! Where it keeps the secret varies with the release, so that is worked out from a `jmp_buf` whose contents are known.

use core::arch::asm;

const ROTATION: u32 = 17;
const STACK_POINTER_AT: usize = 6;
const PROGRAM_COUNTER_AT: usize = 7;
const BUFFER_WORDS: usize = 25;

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
                "call {setjmp}",
                "2:",
                "mov rax, rsp",
                "lea rdx, [rip + 2b]",
                setjmp = in(reg) setjmp,
                in("rdi") buffer.as_mut_ptr(),
                lateout("rax") stack_pointer,
                lateout("rdx") return_address,
                clobber_abi("C"),
            );
        }
        Self::from_sample(&buffer, stack_pointer, return_address)
    }

    /// One pointer gives the secret, and the other confirms it.
    fn from_sample(buffer: &[usize; BUFFER_WORDS], stack_pointer: usize, return_address: usize) -> Option<Self> {
        let guard = Self(buffer[STACK_POINTER_AT].rotate_right(ROTATION) ^ stack_pointer);
        (guard.unscramble(buffer[PROGRAM_COUNTER_AT]) == return_address).then_some(guard)
    }

    fn unscramble(self, word: usize) -> usize {
        word.rotate_right(ROTATION) ^ self.0
    }

    /// The stack pointer that a `longjmp` to `buffer` sets.
    ///
    /// # Safety
    /// `buffer` must be the address of a `jmp_buf`.
    pub unsafe fn landing(self, buffer: usize) -> usize {
        // SAFETY: the caller's promise.
        self.unscramble(unsafe { (buffer as *const usize).add(STACK_POINTER_AT).read_unaligned() })
    }
}

#[cfg(test)]
mod tests {
    use core::arch::naked_asm;

    use super::{BUFFER_WORDS, PointerGuard};

    const SECRET: usize = 0x1234_5678_9abc_def0;

    /// A `_setjmp` whose secret is nowhere in the thread's control block.
    #[unsafe(naked)]
    extern "C" fn setjmp_rotating_by<const ROTATION: u32>(_: *mut usize) {
        naked_asm!(
            "movabs rcx, {secret}",
            "lea rax, [rsp + 8]",
            "xor rax, rcx",
            "rol rax, {rotation}",
            "mov [rdi + 48], rax",
            "mov rax, [rsp]",
            "xor rax, rcx",
            "rol rax, {rotation}",
            "mov [rdi + 56], rax",
            "ret",
            secret = const SECRET,
            rotation = const ROTATION,
        )
    }

    #[test]
    fn the_secret_is_learnt_wherever_it_is_kept() {
        // SAFETY: it writes only within a `jmp_buf`.
        let learnt = unsafe { PointerGuard::learn(setjmp_rotating_by::<17> as *const () as usize) };
        assert_eq!(learnt, Some(PointerGuard(SECRET)));
    }

    #[test]
    fn another_way_of_scrambling_is_not_mistaken_for_it() {
        // SAFETY: it writes only within a `jmp_buf`.
        let learnt = unsafe { PointerGuard::learn(setjmp_rotating_by::<19> as *const () as usize) };
        assert_eq!(learnt, None);
    }

    #[test]
    fn the_real_library_s_secret_reveals_a_stack_pointer() {
        unsafe extern "C" {
            fn _setjmp(buffer: *mut usize) -> i32;
        }
        let mut buffer = [0; BUFFER_WORDS];
        // SAFETY: it is glibc's function, the buffer is a `jmp_buf`, and nothing jumps to it.
        let landing = unsafe {
            _setjmp(buffer.as_mut_ptr());
            PointerGuard::learn(_setjmp as *const () as usize).unwrap().landing(buffer.as_ptr() as usize)
        };
        assert!((0..4096).contains(&(buffer.as_ptr() as usize - landing)));
    }
}
