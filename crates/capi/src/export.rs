//! A profile as a string for C, or as a file.

use std::ffi::{CString, c_char};

use slowcall::{Format, Profile, RenderOptions};

use crate::status::{Failure, Status, attempt, bad_argument, status};
use crate::text::utf8;

/// # Safety
/// As for [`utf8`].
pub unsafe fn report(profile: impl FnOnce() -> Result<Profile, Failure>, format: *const c_char) -> *mut c_char {
    let render = || {
        // SAFETY: the caller's promise.
        let format: Format = unsafe { utf8(format) }?.parse().map_err(bad_argument)?;
        let text = profile()?.render(format, &RenderOptions::default()).map_err(bad_argument)?;
        CString::new(text).map_err(|_| bad_argument("that format is binary; save it to a file"))
    };
    attempt(render).map_or(std::ptr::null_mut(), CString::into_raw)
}

/// # Safety
/// As for [`utf8`].
pub unsafe fn save(profile: impl FnOnce() -> Result<Profile, Failure>, path: *const c_char) -> Status {
    // SAFETY: the caller's promise.
    let path = unsafe { utf8(path) };
    status(|| profile()?.export(path?).map_err(|error| Failure(Status::SystemError, error.to_string())))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_free_text(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: it came from `report`.
        drop(unsafe { CString::from_raw(text) });
    }
}
