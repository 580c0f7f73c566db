//! Errors as C has them: a status, and a message that is kept for the thread.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;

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

#[unsafe(no_mangle)]
extern "C" fn slowcall_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
