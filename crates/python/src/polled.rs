//! What a decorated generator or coroutine is resumed through.

use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::{PyStopAsyncIteration, PyStopIteration};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit, intern};
use slowcall::__private::Polls;

use crate::c_stack;
use crate::decorated::Decoration;
use crate::stack::{self, Named, Placeholders};

/// A generator or a coroutine whose resumptions are the polls of one call.
#[pyclass(frozen, module = "slowcall._native")]
pub struct Polled {
    decoration: Py<Decoration>,
    /// Whether the call goes on when `inner` is done, as an async generator's does after each step.
    is_stepped: bool,
    inner: Mutex<Py<PyAny>>,
    polls: Mutex<Polls>,
    /// The values of the wrapper's parameters, if the call is described.
    values: Option<Py<PyAny>>,
}

impl Polled {
    fn poll<'py>(
        &self,
        py: Python<'py>,
        resume: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
        is_last: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let decoration = self.decoration.get();
        let Named { profiler, frame } = &*decoration.named;
        let inner = self.inner.lock().unwrap_or_else(PoisonError::into_inner).bind(py).clone();
        let mut polls = std::mem::take(&mut *self.polls.lock().unwrap_or_else(PoisonError::into_inner));
        let _placeholders = Placeholders::new(py, profiler);
        let guard = polls.resume(profiler, frame);
        stack::note_call(profiler);
        let result = c_stack::check().and_then(|()| resume(&inner));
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
            let call_text = || decoration.call_text(py, self.values.as_ref().map(|values| values.bind(py)));
            polls.finish(guard, !result.as_ref().is_err_and(is_done), call_text);
        }
        *self.polls.lock().unwrap_or_else(PoisonError::into_inner) = polls;
        result
    }
}

#[pymethods]
impl Polled {
    #[new]
    fn new(decoration: Py<Decoration>, inner: Bound<PyAny>, values: Option<Py<PyAny>>) -> Self {
        let is_stepped = inner.is_none();
        Self { decoration, is_stepped, inner: Mutex::new(inner.unbind()), polls: Mutex::default(), values }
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
        visit.call(&self.decoration)?;
        visit.call(&self.values)
    }
}
