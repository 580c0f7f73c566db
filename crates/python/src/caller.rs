//! The Python code that is calling us.

use std::cell::Cell;

use pyo3::prelude::*;
use pyo3::{ffi, intern};
use slowcall::__private::{CallText, Misuse};

const MOST_CALLERS: usize = 32;
/// `CODE_NAME` in `_wrapper.py`.
const WRAPPER_NAME: &str = "<slowcall>";
/// `CO_GENERATOR`, `CO_COROUTINE`, `CO_ITERABLE_COROUTINE` and `CO_ASYNC_GENERATOR`.
const CAN_SUSPEND: u32 = 0x20 | 0x80 | 0x100 | 0x200;

thread_local! {
    /// Code objects and whether they can be suspended. Each is kept alive, so that its address stays its own.
    static KNOWN_CODE: [Cell<(*mut ffi::PyObject, bool)>; 64] = const { [const { Cell::new((std::ptr::null_mut(), false)) }; 64] };
}

/// Tells PyO3 that the thread is attached, in a function that the interpreter called without going through it.
///
/// [`Python::attach`] would panic in a finalizer that runs at shutdown.
pub fn attached<T>(_proof: Python, work: impl FnOnce(Python) -> T) -> T {
    // SAFETY: the thread is attached already, so this only counts one more use of its state.
    unsafe { Python::attach_unchecked(work) }
}

pub fn current_frame(py: Python<'_>) -> Option<Borrowed<'_, '_, PyAny>> {
    // SAFETY: the thread is attached, and the frame outlives the call that it is making.
    unsafe { Borrowed::from_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) }
}

/// Whether a frame is a generator's or a coroutine's.
#[inline]
pub fn can_suspend(frame: &Bound<PyAny>) -> bool {
    // SAFETY: it is a frame, and the function gives a new reference.
    let code = unsafe { Bound::from_owned_ptr(frame.py(), ffi::PyFrame_GetCode(frame.as_ptr().cast()).cast()) };
    KNOWN_CODE.with(|known| {
        let place = &known[code.as_ptr() as usize / 16 % known.len()];
        if place.get().0 != code.as_ptr() {
            let flags =
                code.getattr(intern!(frame.py(), "co_flags")).and_then(|flags| flags.extract::<u32>()).unwrap_or(0);
            // SAFETY: the place held a reference or null.
            drop(unsafe {
                Bound::from_owned_ptr_or_opt(frame.py(), place.replace((code.into_ptr(), flags & CAN_SUSPEND != 0)).0)
            });
        }
        place.get().1
    })
}

/// The running frames, innermost first.
pub fn frames(py: Python<'_>) -> impl Iterator<Item = Bound<'_, PyAny>> {
    let back = move |frame: &Bound<'_, PyAny>| {
        frame.getattr(intern!(py, "f_back")).ok().filter(|back| !back.is_none()).map(Bound::unbind)
    };
    std::iter::successors(current_frame(py).map(|frame| frame.to_owned()), move |frame| {
        back(frame).map(|back| back.into_bound(py))
    })
}

/// A worst call's description and Python stack. `describe` gives an object to show.
#[cold]
pub fn call_text<'py>(
    py: Python<'py>,
    profiler: &slowcall::FrameProfiler,
    describe: impl FnOnce() -> Option<PyResult<Bound<'py, PyAny>>>,
) -> CallText {
    let text = describe().map(|described| Ok::<_, PyErr>(described?.str()?.to_string_lossy().into_owned()));
    let description = text.transpose().unwrap_or_else(|error| {
        profiler.misuse(Misuse::DescriptionFailed);
        // Ctrl-C is meant for the program, and is raised again there.
        if error.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py) {
            // SAFETY: it only sets a flag.
            unsafe { ffi::PyErr_SetInterrupt() };
        }
        None
    });
    let mut stack = String::new();
    let callers = frames(py).map_while(|frame| caller_line(&frame).ok()).flatten();
    stack.extend(callers.take(MOST_CALLERS));
    CallText { description: description.unwrap_or_default(), stack, ..CallText::default() }
}

/// A frame's function, file and line number, unless it is the decorator's own.
fn caller_line(frame: &Bound<PyAny>) -> PyResult<Option<String>> {
    let py = frame.py();
    let field = |text: Bound<PyAny>| text.to_string().replace(['\t', '\n'], " ");
    let code = frame.getattr(intern!(py, "f_code"))?;
    let name = field(code.getattr(intern!(py, "co_qualname")).or_else(|_| code.getattr(intern!(py, "co_name")))?);
    if name == WRAPPER_NAME {
        return Ok(None);
    }
    let file = field(code.getattr(intern!(py, "co_filename"))?);
    Ok(Some(format!("{name}\t{file}\t{}\n", frame.getattr(intern!(py, "f_lineno"))?)))
}

/// What a `describe` that is a callable or a text comes to.
pub fn evaluate<'py>(describe: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if describe.is_callable() { describe.call0() } else { Ok(describe.clone()) }
}
