//! What the decorator puts in a function's place.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::{PyStopAsyncIteration, PyStopIteration};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};
use slowcall::__private::Polls;

use crate::caller;
use crate::frames::Frame;
use crate::stack::{self, Named, Placeholders};

/// A plain function whose calls are frames.
#[pyclass(frozen, dict, weakref, module = "slowcall._native")]
pub struct Profiled {
    named: Arc<Named>,
    function: Py<PyAny>,
    describe: Option<Py<PyAny>>,
}

#[pymethods]
impl Profiled {
    #[new]
    fn new(frame: &Frame, function: Py<PyAny>, describe: Option<Py<PyAny>>) -> Self {
        Self { named: Arc::clone(&frame.named), function, describe }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, Named { profiler, frame }) = (args.py(), &*self.named);
        let _placeholders = Placeholders::new(py, profiler);
        let guard = profiler.scope(frame);
        stack::note_call(profiler);
        let result = self.function.bind(py).call(args, kwargs);
        let describe = || self.describe.as_ref().map(|describe| describe.bind(py).call1((args, kwargs)));
        guard.finish(result.is_err(), || caller::words(py, profiler, describe));
        result
    }

    /// Binds to an instance, as a function does.
    fn __get__<'py>(
        this: Bound<'py, Self>,
        instance: Option<Bound<'py, PyAny>>,
        _owner: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static METHOD: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        match instance.filter(|instance| !instance.is_none()) {
            Some(instance) => METHOD.import(this.py(), "types", "MethodType")?.call1((this, instance)),
            None => Ok(this.into_any()),
        }
    }

    /// Pickles by name, as a function does.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.getattr("__qualname__")
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(self.function.bind(py).repr()?.to_string())
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(&self.describe)
    }
}

/// A generator or a coroutine whose resumptions are the polls of one call.
#[pyclass(frozen, module = "slowcall._native")]
pub struct Polled {
    named: Arc<Named>,
    /// Whether the call goes on when `inner` is done, as an async generator's does after each step.
    is_stepped: bool,
    inner: Mutex<Py<PyAny>>,
    polls: Mutex<Polls>,
    describe: Option<(Py<PyAny>, Py<PyTuple>)>,
}

impl Polled {
    fn poll<'py>(
        &self,
        py: Python<'py>,
        resume: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
        is_last: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Named { profiler, frame } = &*self.named;
        let inner = self.inner.lock().unwrap_or_else(PoisonError::into_inner).bind(py).clone();
        let mut polls = std::mem::take(&mut *self.polls.lock().unwrap_or_else(PoisonError::into_inner));
        let _placeholders = Placeholders::new(py, profiler);
        let guard = polls.resume(profiler, frame);
        stack::note_call(profiler);
        let result = resume(&inner);
        let is_done = |error: &PyErr| {
            if self.is_stepped {
                error.is_instance_of::<PyStopAsyncIteration>(py)
            } else {
                error.is_instance_of::<PyStopIteration>(py)
            }
        };
        let goes_on = result
            .as_ref()
            .map_or_else(|error| self.is_stepped && error.is_instance_of::<PyStopIteration>(py), |_| !is_last);
        if goes_on {
            polls.pause(guard);
        } else {
            let describe =
                || self.describe.as_ref().map(|(describe, arguments)| describe.bind(py).call1(arguments.bind(py)));
            polls.finish(guard, !result.as_ref().is_err_and(is_done), || caller::words(py, profiler, describe));
        }
        *self.polls.lock().unwrap_or_else(PoisonError::into_inner) = polls;
        result
    }
}

#[pymethods]
impl Polled {
    #[new]
    fn new(
        frame: &Frame,
        inner: Bound<PyAny>,
        describe: Option<Py<PyAny>>,
        args: Py<PyAny>,
        kwargs: Py<PyAny>,
    ) -> PyResult<Self> {
        let arguments = PyTuple::new(inner.py(), [args, kwargs])?.unbind();
        Ok(Self {
            named: Arc::clone(&frame.named),
            is_stepped: inner.is_none(),
            inner: Mutex::new(inner.unbind()),
            polls: Mutex::default(),
            describe: describe.map(|describe| (describe, arguments)),
        })
    }

    /// Goes on with the next step of an async generator.
    fn step<'py>(this: Bound<'py, Self>, awaitable: Py<PyAny>) -> Bound<'py, Self> {
        let _done = std::mem::replace(&mut *this.get().inner.lock().unwrap_or_else(PoisonError::into_inner), awaitable);
        this
    }

    fn __await__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.send(&py.None().into_bound(py))
    }

    fn send<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.poll(value.py(), |inner| inner.call_method1(intern!(value.py(), "send"), (value,)), false)
    }

    #[pyo3(signature = (*error))]
    fn throw<'py>(&self, error: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        self.poll(error.py(), |inner| inner.call_method1("throw", error), false)
    }

    fn close(&self, py: Python) -> PyResult<()> {
        self.poll(py, |inner| inner.call_method0("close"), true).map(drop)
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.inner.try_lock().map_or(Ok(()), |inner| visit.call(&*inner))?;
        self.describe
            .iter()
            .try_for_each(|(describe, arguments)| visit.call(describe).and_then(|()| visit.call(arguments)))
    }
}
