//! Stops a recursion before it overflows the thread's C stack.
//!
//! Before 3.12, CPython guards that stack only by its recursion limit, which programs raise. A decorated generator or
//! coroutine needs more of it than a plain one, and on 3.10 so does a function.

use std::cell::Cell;
use std::ops::Range;

use pyo3::PyResult;
use pyo3::exceptions::PyRecursionError;

/// What is kept for handling the error, or an eighth of a small stack.
const RESERVE_BYTES: usize = 64 << 10;
/// A thread that goes no deeper than this below its first decorated call is never asked for its bounds.
const UNCHECKED_BYTES: usize = 16 << 10;
const UNKNOWN: usize = usize::MAX;

thread_local! {
    /// Addresses above this one are known to be safe.
    static FLOOR: Cell<usize> = const { Cell::new(UNKNOWN) };
}

/// Raises `RecursionError` if the stack is nearly used up.
#[inline]
pub fn check() -> PyResult<()> {
    let local = 0u8;
    let here = &raw const local as usize;
    if here > FLOOR.get() { Ok(()) } else { check_bounds(here) }
}

/// A number that no other living thread has.
#[inline]
pub fn thread_key() -> usize {
    FLOOR.with(|floor| floor.as_ptr() as usize)
}

/// The bounds are read afresh each time, since the program may have raised the limit on its stack.
#[cold]
fn check_bounds(here: usize) -> PyResult<()> {
    if FLOOR.get() == UNKNOWN {
        FLOOR.set(here.saturating_sub(UNCHECKED_BYTES));
        return Ok(());
    }
    let floor = match bounds() {
        Some(stack) if stack.contains(&here) => stack.start + RESERVE_BYTES.min(stack.len() / 8),
        _ => 0,
    };
    FLOOR.set(floor);
    if here > floor {
        return Ok(());
    }
    Err(PyRecursionError::new_err("maximum recursion depth exceeded: the thread's C stack is nearly full"))
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn bounds() -> Option<Range<usize>> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let mut start = std::ptr::null_mut();
    let mut size = 0;
    // SAFETY: the attributes are read and destroyed only after they have been filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut start, &raw mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(start as usize..start as usize + size)
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn bounds() -> Option<Range<usize>> {
    None
}
