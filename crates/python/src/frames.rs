//! The frame profiler and its clock.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use crate::block::Frame;
use crate::caller;
use crate::profile::{CallPath, Profile, os_error};
use crate::stack::{self, Named};

/// Past this many names, a frame is made afresh each time.
const MOST_REMEMBERED: usize = 4096;

/// A call tree of frames, with a stack for each thread. Its memory is fixed, and misuse is counted, not raised.
#[pyclass(frozen, module = "slowcall")]
pub struct FrameProfiler {
    inner: slowcall::FrameProfiler,
    /// Undescribed frames by name.
    known: Py<PyDict>,
}

/// A clock for tests, which moves only when it is told to.
#[pyclass(frozen, module = "slowcall")]
pub struct ManualClock(slowcall::ManualClock);

#[pymethods]
impl ManualClock {
    #[new]
    fn new() -> Self {
        Self(slowcall::ManualClock::new())
    }

    /// Moves it on.
    fn advance(&self, seconds: f64) -> PyResult<()> {
        self.0.advance(Duration::try_from_secs_f64(seconds).map_err(|error| PyValueError::new_err(error.to_string()))?);
        Ok(())
    }
}

impl FrameProfiler {
    pub fn undescribed<'py>(&self, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Frame>> {
        let known = self.known.bind(name.py());
        if let Some(frame) = known.get_item(name)? {
            return Ok(frame.cast_into()?);
        }
        let bytes = match (name.cast::<PyString>(), name.cast::<PyBytes>()) {
            (Ok(text), _) => text.to_string_lossy().into_owned().into_bytes(),
            (_, Ok(bytes)) => bytes.as_bytes().to_vec(),
            _ => return Err(PyTypeError::new_err("a frame's name is a str or bytes")),
        };
        let is_remembered = known.len() < MOST_REMEMBERED && bytes.len() <= MOST_REMEMBERED;
        let named = Named { profiler: self.inner.clone(), frame: slowcall::Frame::named(bytes) };
        let frame = Frame::reusable(name.py(), named)?;
        if is_remembered {
            known.set_item(name, &frame)?;
        }
        Ok(frame)
    }
}

#[pymethods]
impl FrameProfiler {
    #[new]
    #[pyo3(signature = (max_paths = 4096, *, max_depth = 32, keep = 5, sampling_only = false, clock = None))]
    fn new(
        py: Python,
        max_paths: usize,
        max_depth: usize,
        keep: usize,
        sampling_only: bool,
        clock: Option<&ManualClock>,
    ) -> Self {
        let builder = slowcall::FrameProfiler::builder()
            .max_paths(max_paths)
            .max_depth(max_depth)
            .keep(keep)
            .sampling_only(sampling_only);
        let builder = clock.into_iter().fold(builder, |builder, clock| builder.clock(clock.0.clone()));
        Self { inner: builder.build(), known: PyDict::new(py).unbind() }
    }

    #[staticmethod]
    fn _global(py: Python) -> Self {
        Self { inner: slowcall::global().clone(), known: PyDict::new(py).unbind() }
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// The global profiler is pickled by name.
    fn __reduce__(&self) -> PyResult<&'static str> {
        if self.inner == *slowcall::global() {
            Ok("frames")
        } else {
            Err(PyTypeError::new_err("only the global profiler, slowcall.frames, can be pickled"))
        }
    }

    /// A context manager for a frame. `describe` is a text, or a callable that runs only for a worst call.
    #[pyo3(signature = (name, describe = None))]
    fn frame<'py>(&self, name: &Bound<'py, PyAny>, describe: Option<Py<PyAny>>) -> PyResult<Bound<'py, Frame>> {
        let frame = self.undescribed(name)?;
        match describe {
            Some(describe) => frame.get().described(name.py(), describe),
            None => Ok(frame),
        }
    }

    /// Decorates a function, a generator or a coroutine. `describe` is a format string over its parameters, such as
    /// "order={order.id}", or a callable that takes them. It is applied at the end of a worst call.
    #[pyo3(signature = (function = None, /, *, name = None, describe = None))]
    fn profile<'py>(
        this: &Bound<'py, Self>,
        function: Option<Py<PyAny>>,
        name: Option<String>,
        describe: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("slowcall._decorator")?.call_method1("decorate", (this, function, name, describe))
    }

    /// Opens a frame, for `leave` to close.
    fn enter(&self, name: &Bound<PyAny>) -> PyResult<()> {
        stack::open(name.py(), &self.undescribed(name)?.get().named, false);
        Ok(())
    }

    /// Closes the frame of the last `enter`.
    #[pyo3(signature = (describe = None))]
    fn leave(&self, py: Python, describe: Option<&Bound<PyAny>>) {
        stack::leave(py, &self.inner, || caller::call_text(py, &self.inner, || describe.map(caller::evaluate)));
    }

    /// How many frames the calling code has open.
    fn depth(&self, py: Python) -> usize {
        let _placeholders = stack::Placeholders::new(py, &self.inner);
        self.inner.depth()
    }

    /// Forgets everything, open frames included.
    fn reset(&self) {
        self.inner.reset();
    }

    /// Switches recording on or off.
    fn set_enabled(&self, is_enabled: bool) {
        self.inner.set_enabled(is_enabled);
    }

    /// Counts frames without reading a clock, so that only the sampler says where the time goes.
    fn set_sampling_only(&self, is_on: bool) {
        self.inner.set_sampling_only(is_on);
    }

    /// Starts a native thread that notes every thread's innermost frame at this interval. It never takes the GIL.
    fn start_sampling(&self, seconds: f64) -> PyResult<()> {
        let interval = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        self.inner.start_sampling(interval).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    /// Stops that thread.
    fn stop_sampling(&self) {
        self.inner.stop_sampling();
    }

    /// Whether it runs.
    fn is_sampling(&self) -> bool {
        self.inner.is_sampling()
    }

    /// How often it has looked.
    fn ticks(&self) -> u64 {
        self.inner.ticks()
    }

    /// The tree's rows, each after its children.
    fn paths(&self) -> Vec<CallPath> {
        self.inner.paths().into_iter().map(CallPath::from).collect()
    }

    /// The rows with the most self time.
    fn hot_spots(&self, count: usize) -> Vec<CallPath> {
        self.inner.hot_spots(count).into_iter().map(CallPath::from).collect()
    }

    /// The text that `show` prints.
    fn explain(&self) -> String {
        self.inner.explain()
    }

    /// Prints the tree.
    fn show(&self, py: Python) -> PyResult<()> {
        py.import("builtins")?.call_method1("print", (self.inner.explain().trim_end(),)).map(drop)
    }

    /// Folded stacks: samples if any were taken, and otherwise self time in microseconds.
    fn folded(&self) -> String {
        self.inner.folded()
    }

    /// Writes those to a file.
    fn write_folded(&self, path: PathBuf) -> PyResult<()> {
        self.inner.write_folded(path).map_err(os_error)
    }

    /// Everything recorded so far.
    fn snapshot(&self, py: Python) -> Profile {
        Profile(py.detach(|| self.inner.snapshot()))
    }

    /// Saves a snapshot. The extension picks the format, and the default is the JSON that `slowcall report` reads.
    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.snapshot(py).save(path)
    }
}
