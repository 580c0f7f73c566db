//! What the agent learns of the machine as it starts.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use slowcall_intercept::{jumps, stubs};

static CAPABILITIES: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// # Safety
/// Nothing may be hooked yet.
pub unsafe fn learn_machine() {
    const HWCAP_SVE: u64 = 1 << 22;
    // SAFETY: these functions only read the auxiliary vector and the thread, and the last gives what is asked for.
    let capabilities = unsafe {
        jumps::note_own_record(libc::pthread_self() as usize);
        [libc::getauxval(libc::AT_HWCAP), libc::getauxval(libc::AT_HWCAP2)]
    };
    CAPABILITIES.iter().zip(capabilities).for_each(|(place, word)| place.store(word, Release));
    stubs::HAS_SVE.store(capabilities[0] & HWCAP_SVE != 0, Release);
}

/// Asks an IFUNC resolver for its choice.
///
/// # Safety
/// `resolver` must be the address of one, in a module that has been relocated.
pub unsafe fn run_resolver(resolver: usize) -> u64 {
    /// Says that there is a second argument, which starts with its own size.
    const IFUNC_ARG_HWCAP: u64 = 1 << 62;
    let [first, second] = CAPABILITIES.each_ref().map(|word| word.load(Acquire));
    let more = [size_of::<[u64; 3]>() as u64, first, second];
    // SAFETY: the caller's promise. These are the arguments that the loader gives.
    unsafe {
        core::mem::transmute::<usize, extern "C" fn(u64, &[u64; 3]) -> u64>(resolver)(first | IFUNC_ARG_HWCAP, &more)
    }
}
