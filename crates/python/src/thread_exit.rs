//! Parks a thread that the interpreter ends while our code is on its stack.
//!
//! Before 3.14, CPython calls `pthread_exit` in a daemon thread that wants the GIL during shutdown. glibc then unwinds
//! the thread's stack by force, and the process aborts when that reaches Rust. Python code can run under nearly any of
//! our frames, PyO3's included: a generator, a description, or a finalizer that an allocation sets off. The unwinder
//! consults one personality routine for all of those frames, so the linker sends it here first. The thread then
//! sleeps until the process ends, as it does in later versions of CPython.

use std::ffi::{c_int, c_void};
use std::time::Duration;

/// `_UA_FORCE_UNWIND` of the Itanium C++ ABI. A panic never has it.
const FORCE_UNWIND: c_int = 8;

unsafe extern "C" {
    fn __real_rust_eh_personality(
        version: c_int,
        actions: c_int,
        class: u64,
        exception: *mut c_void,
        context: *mut c_void,
    ) -> c_int;
}

/// # Safety
/// Only the unwinder may call it.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rust_eh_personality(
    version: c_int,
    actions: c_int,
    class: u64,
    exception: *mut c_void,
    context: *mut c_void,
) -> c_int {
    if actions & FORCE_UNWIND != 0 {
        loop {
            std::thread::sleep(Duration::from_secs(3600));
        }
    }
    // SAFETY: these are the unwinder's own arguments.
    unsafe { __real_rust_eh_personality(version, actions, class, exception, context) }
}
