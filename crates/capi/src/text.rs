//! The strings that C passes in.

use std::ffi::{CStr, c_char};

use crate::handles::bad_handle;
use crate::status::{Failure, bad_argument};

/// # Safety
/// `text` must be null or a C string that outlives the result.
pub unsafe fn utf8<'a>(text: *const c_char) -> Result<&'a str, Failure> {
    if text.is_null() {
        return Err(bad_handle());
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_str().map_err(bad_argument)
}
