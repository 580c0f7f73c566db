//! Errors and texts, as C has them.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;

use slowcall::{Format, Profile, RenderOptions};

use crate::handles::bad_handle;

#[derive(Clone, Copy)]
#[repr(C)]
#[cfg_attr(not(feature = "hooks"), expect(dead_code, reason = "some are only for hooks"))]
pub enum Status {
    Ok = 0,
    CannotHook = -1,
    AlreadyInstrumented = -2,
    NotFound = -3,
    BadArgument = -4,
    SystemError = -5,
}

pub struct Failure(pub Status, pub String);

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

pub fn bad_argument(error: impl Display) -> Failure {
    Failure(Status::BadArgument, error.to_string())
}

/// Runs `work`, and keeps the message of its failure.
pub fn attempt<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Status> {
    work().map_err(|Failure(status, message)| {
        let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message.replace('\0', " ")).unwrap_or_default()));
        status
    })
}

pub fn status(work: impl FnOnce() -> Result<(), Failure>) -> Status {
    attempt(work).err().unwrap_or(Status::Ok)
}

/// # Safety
/// `text` must be null or a C string that outlives the result.
pub unsafe fn utf8<'a>(text: *const c_char) -> Result<&'a str, Failure> {
    // SAFETY: the caller's promise.
    if text.is_null() { Err(bad_handle()) } else { unsafe { CStr::from_ptr(text) }.to_str().map_err(bad_argument) }
}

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
extern "C" fn slowcall_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_free_text(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: it came from `report`.
        drop(unsafe { CString::from_raw(text) });
    }
}
