//! The Profiler for native functions. Nothing here runs Python inside a hook.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::{PyException, PyLookupError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use pyo3::{IntoPyObjectExt, create_exception};
use slowcall::hooks::samplers::{self, CallCount, WallClock};
use slowcall::hooks::{self, Describe, Error, Target, Value};

use crate::profile::Profile;

const REGISTERS: &str = "{arg0:i64}{arg1:i64}{arg2:i64}{arg3:i64}{arg4:i64}{arg5:i64}";

create_exception!(slowcall, CannotHook, PyException, "The function can't be hooked safely.");
create_exception!(slowcall, AlreadyInstrumented, PyException, "This profiler has the function already.");

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Profiler>()?;
    module.add_class::<Sampler>()?;
    module.add("CannotHook", module.py().get_type::<CannotHook>())?;
    module.add("AlreadyInstrumented", module.py().get_type::<AlreadyInstrumented>())
}

fn exception(error: Error) -> PyErr {
    match error {
        Error::CannotHook { .. } => CannotHook::new_err(error.to_string()),
        Error::AlreadyInstrumented(_) => AlreadyInstrumented::new_err(error.to_string()),
        Error::NotFound(message) => PyLookupError::new_err(message),
        Error::System(error) => error.into(),
        _ => PyValueError::new_err(error.to_string()),
    }
}

#[derive(FromPyObject)]
enum Function {
    Name(String),
    Address(usize),
}

impl From<Function> for Target {
    fn from(function: Function) -> Self {
        match function {
            Function::Name(pattern) => pattern.into(),
            Function::Address(address) => address.into(),
        }
    }
}

/// What gives a call its cost, by a name as `--sampler` takes it.
#[pyclass(frozen, module = "slowcall")]
struct Sampler(Arc<dyn hooks::Sampler>);

#[pymethods]
impl Sampler {
    #[new]
    fn new(name: &str) -> PyResult<Self> {
        samplers::named(name).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn _counting(functions: Vec<Function>) -> PyResult<Self> {
        Ok(Self(Arc::new(CallCount::new(functions).map_err(exception)?)))
    }

    /// Its present reading.
    fn sample(&self) -> u64 {
        self.0.sample()
    }
}

/// Times native functions of this process, and keeps their worst calls.
#[pyclass(frozen, module = "slowcall")]
struct Profiler(Mutex<Option<Arc<hooks::Profiler>>>);

impl Profiler {
    fn inner(&self) -> PyResult<Arc<hooks::Profiler>> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
            .ok_or_else(|| PyValueError::new_err("the profiler is closed"))
    }
}

#[pymethods]
impl Profiler {
    #[new]
    #[pyo3(signature = (keep = 5))]
    fn new(keep: usize) -> PyResult<Self> {
        Ok(Self(Mutex::new(Some(Arc::new(hooks::Profiler::keeping(keep).map_err(exception)?)))))
    }

    /// Profiles the functions that a pattern matches, or the one at an address.
    ///
    /// `describe` is a template such as "{arg1:str}", or a callable. That runs when a report is made, with the values
    /// of the holes in `capture`, which by default are the six integer arguments.
    #[pyo3(signature = (function, sampler = None, describe = None, capture = None))]
    fn instrument(
        &self,
        py: Python,
        function: Function,
        sampler: Option<&Sampler>,
        describe: Option<Bound<PyAny>>,
        capture: Option<&str>,
    ) -> PyResult<()> {
        let describe = match describe {
            None => Ok(Describe::default()),
            Some(template) if !template.is_callable() => Describe::template(&template.extract::<String>()?),
            Some(callable) => {
                let callable = callable.unbind();
                Describe::values(capture.unwrap_or(REGISTERS), move |values| {
                    Python::try_attach(|py| word(callable.bind(py), values))
                        .unwrap_or_else(|| "<the interpreter is shutting down>".into())
                })
            }
        };
        let (profiler, sampler) =
            (self.inner()?, sampler.map_or_else(|| Arc::new(WallClock) as _, |sampler| Arc::clone(&sampler.0)));
        py.detach(|| profiler.instrument(function, sampler, describe?)).map_err(exception)
    }

    /// Everything recorded so far.
    fn generate_report(&self, py: Python) -> PyResult<Profile> {
        let profiler = self.inner()?;
        Ok(Profile(py.detach(|| profiler.generate_report())))
    }

    /// Ends its hooks.
    fn close(&self) {
        let _closed = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<PyTuple>) {
        self.close();
    }
}

fn word(callable: &Bound<PyAny>, values: &[Value]) -> String {
    let py = callable.py();
    let convert = |value: &Value| match value {
        Value::Integer(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyString::new(py, &String::from_utf8_lossy(bytes)).into_any()),
        _ => Ok(py.None().into_bound(py)),
    };
    let call = || callable.call1(PyTuple::new(py, values.iter().map(convert).collect::<PyResult<Vec<_>>>()?)?)?.str();
    call().map_or_else(|error| format!("<describe raised {error}>"), |text| text.to_string_lossy().into_owned())
}
