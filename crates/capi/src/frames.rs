//! Frames.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering;
use std::time::Duration;

use slowcall::__private::CallText;
use slowcall::FrameProfiler;

use crate::export;
use crate::handles::{GLOBAL, Handle, Table, bad_handle};
use crate::status::{self, Failure, Status, bad_argument};

static PROFILERS: Table<FrameProfiler> = Table::new();

thread_local! {
    /// The profiler that was used last, which spares the table's lock while no handle is freed.
    static LAST: Cell<Option<([usize; 2], FrameProfiler)>> = const { Cell::new(None) };
}

#[inline(always)]
fn with<T>(handle: Handle, work: impl FnOnce(&FrameProfiler) -> T) -> Result<T, Failure> {
    if handle == GLOBAL {
        return Ok(work(slowcall::global()));
    }
    let key = [handle, PROFILERS.freed.load(Ordering::Acquire)];
    let last = LAST.try_with(Cell::take).ok().flatten().filter(|(known, _)| *known == key);
    let frames = last.map_or_else(|| PROFILERS.get(handle), |(_, frames)| Ok(frames))?;
    let result = work(&frames);
    let _ = LAST.try_with(|last| last.set(Some((key, frames))));
    Ok(result)
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_global() -> Handle {
    GLOBAL
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_frames_new(max_paths: usize, max_depth: usize) -> Handle {
    let builder = FrameProfiler::builder().max_paths(max_paths);
    PROFILERS.add(if max_depth == 0 { builder } else { builder.max_depth(max_depth) }.build())
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_frames_free(frames: Handle) {
    if frames > GLOBAL {
        // Other threads may keep the profiler alive for a while.
        PROFILERS.get(frames).iter().for_each(FrameProfiler::stop_sampling);
        PROFILERS.free(frames);
        let _ = LAST.try_with(Cell::take);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_enter(frames: Handle, name: *const c_char) {
    // SAFETY: a name that is not null is a C string.
    unsafe { slowcall_enter_bytes(frames, name, if name.is_null() { 0 } else { CStr::from_ptr(name).count_bytes() }) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_enter_bytes(frames: Handle, name: *const c_char, len: usize) {
    // A null name still opens a frame, or its leave would close another.
    // SAFETY: a name that is not null has that many bytes.
    let name = (!name.is_null()).then(|| unsafe { std::slice::from_raw_parts(name.cast::<u8>(), len) });
    let _ = with(frames, |frames| frames.enter(name.ok_or_else(bad_handle).unwrap_or_default()));
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_leave(frames: Handle) {
    let _ = with(frames, FrameProfiler::leave);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_leave_with(
    frames: Handle,
    is_unwound: c_int,
    describe: Option<unsafe extern "C" fn(*mut c_void, *mut u8, usize) -> c_int>,
    context: *mut c_void,
) {
    let call_text = || {
        let mut text = [0; 1025];
        // SAFETY: the caller gave the function and its context together.
        let len = describe.map_or(0, |describe| unsafe { describe(context, text.as_mut_ptr(), text.len()) });
        let description =
            String::from_utf8_lossy(&text[..usize::try_from(len).unwrap_or(0).min(text.len() - 1)]).into_owned();
        CallText { description, ..CallText::default() }
    };
    let _ = with(frames, |frames| frames.leave_with(is_unwound != 0, call_text));
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_depth(frames: Handle) -> usize {
    with(frames, FrameProfiler::depth).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_reset(frames: Handle) {
    let _ = with(frames, FrameProfiler::reset);
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_set_enabled(frames: Handle, is_enabled: c_int) {
    let _ = with(frames, |frames| frames.set_enabled(is_enabled != 0));
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_set_sampling_only(frames: Handle, is_on: c_int) {
    let _ = with(frames, |frames| frames.set_sampling_only(is_on != 0));
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_start_sampling(frames: Handle, seconds: f64) -> Status {
    let interval = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    status::status(|| with(frames, |frames| frames.start_sampling(interval))?.map_err(bad_argument))
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_stop_sampling(frames: Handle) {
    let _ = with(frames, FrameProfiler::stop_sampling);
}

#[unsafe(no_mangle)]
extern "C" fn slowcall_show(frames: Handle) {
    unsafe extern "C" {
        fn fflush(stream: *mut c_void) -> c_int;
    }
    // SAFETY: a null means every stream. What the program has printed so far must come out first.
    unsafe { fflush(std::ptr::null_mut()) };
    let _ = with(frames, FrameProfiler::show);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_frames_report(frames: Handle, format: *const c_char) -> *mut c_char {
    // SAFETY: it is null or a C string.
    unsafe { export::report(|| with(frames, FrameProfiler::snapshot), format) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slowcall_frames_save(frames: Handle, path: *const c_char) -> Status {
    // SAFETY: it is null or a C string.
    unsafe { export::save(|| with(frames, FrameProfiler::snapshot), path) }
}
