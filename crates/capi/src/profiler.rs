//! The Profiler and its samplers.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use slowcall::hooks::{Describe, Error, Profiler, Sampler, Target, samplers};

use crate::export;
use crate::handles::{Handle, Table, bad_handle};
use crate::status::{self, Failure, Status, attempt};
use crate::text::utf8;

static SAMPLERS: Table<Arc<dyn Sampler>> = Table::new();
static PROFILERS: Table<Arc<Profiler>> = Table::new();

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::CannotHook { .. } => Status::CannotHook,
            Error::AlreadyInstrumented(_) => Status::AlreadyInstrumented,
            Error::NotFound(_) => Status::NotFound,
            Error::Syntax(_) => Status::BadArgument,
            _ => Status::SystemError,
        };
        Self(status, error.to_string())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_sampler_new(name: *const c_char) -> Handle {
    // SAFETY: it is null or a C string.
    attempt(|| Ok(SAMPLERS.add(samplers::named(unsafe { utf8(name) }?)?))).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_sampler_custom(
    sample: Option<unsafe extern "C" fn(*mut c_void) -> u64>,
    context: *mut c_void,
) -> Handle {
    let Ok(sample) = attempt(|| sample.ok_or_else(bad_handle)) else { return 0 };
    let context = context as usize;
    // SAFETY: the caller gave the function and its context together, for any thread to use.
    SAMPLERS.add(Arc::new(move || unsafe { sample(context as *mut c_void) }))
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_sample(sampler: Handle) -> u64 {
    SAMPLERS.get(sampler).map_or(0, |sampler| sampler.sample())
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_sampler_free(sampler: Handle) {
    SAMPLERS.free(sampler);
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_profiler_new() -> Handle {
    attempt(|| Ok(PROFILERS.add(Arc::new(Profiler::new()?)))).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_profiler_free(profiler: Handle) {
    PROFILERS.free(profiler);
}

/// # Safety
/// `describe` must be null or a C string.
unsafe fn instrument(
    profiler: Handle,
    target: Target,
    sampler: Handle,
    describe: *const c_char,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    let template = (!describe.is_null()).then(|| unsafe { utf8(describe) }).transpose()?;
    let describe = template.map(Describe::template).transpose()?.unwrap_or_default();
    Ok(PROFILERS.get(profiler)?.instrument(target, SAMPLERS.get(sampler)?, describe)?)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_instrument(
    profiler: Handle,
    pattern: *const c_char,
    sampler: Handle,
    describe: *const c_char,
) -> Status {
    // SAFETY: each is null or a C string.
    status::status(|| unsafe { instrument(profiler, utf8(pattern)?.into(), sampler, describe) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_instrument_address(
    profiler: Handle,
    function: *const c_void,
    sampler: Handle,
    describe: *const c_char,
) -> Status {
    // SAFETY: it is null or a C string.
    status::status(|| unsafe { instrument(profiler, function.into(), sampler, describe) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_profiler_report(profiler: Handle, format: *const c_char) -> *mut c_char {
    // SAFETY: it is null or a C string.
    unsafe { export::report(|| Ok(PROFILERS.get(profiler)?.generate_report()), format) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_profiler_save(profiler: Handle, path: *const c_char) -> Status {
    // SAFETY: it is null or a C string.
    unsafe { export::save(|| Ok(PROFILERS.get(profiler)?.generate_report()), path) }
}
