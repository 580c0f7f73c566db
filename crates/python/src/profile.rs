//! A profile and its rows.

use std::path::PathBuf;

use pyo3::exceptions::{PyAssertionError, PyValueError};
use pyo3::prelude::*;
use slowcall::model::SaveError;
use slowcall::{Budget, Format, RenderOptions};

pub fn os_error(error: SaveError) -> PyErr {
    std::io::Error::new(error.kind(), error.to_string()).into()
}

fn value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// A row of the tree. Its path has `;` between the names, and its times are nanoseconds.
#[pyclass(frozen, get_all, module = "slowcall")]
#[derive(Debug)]
pub struct CallPath {
    path: String,
    calls: u64,
    total: u64,
    self_time: u64,
    samples: u64,
}

impl From<slowcall::CallPath> for CallPath {
    fn from(row: slowcall::CallPath) -> Self {
        Self {
            path: row.path.join(";"),
            calls: row.calls,
            total: row.total,
            self_time: row.self_time,
            samples: row.samples,
        }
    }
}

#[pymethods]
impl CallPath {
    fn __repr__(&self) -> String {
        let Self { path, calls, total, self_time, samples } = self;
        format!("CallPath(path={path:?}, calls={calls}, total={total}, self_time={self_time}, samples={samples})")
    }
}

/// Everything that was recorded. Printing it gives the text report.
#[pyclass(frozen, module = "slowcall")]
pub struct Profile(pub slowcall::Profile);

#[pymethods]
impl Profile {
    /// Reads a saved profile.
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        slowcall::Profile::load(path).map(Self).map_err(value_error)
    }

    /// Saves it. The extension picks the format, and the default is the JSON that `slowcall report` reads.
    pub fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.export(path).map_err(os_error)
    }

    /// A report as text, json, xml, folded, speedscope, trace, svg, html or openmetrics.
    fn render(&self, format: &str) -> PyResult<String> {
        let rendered = self.0.render(format.parse::<Format>().map_err(value_error)?, &RenderOptions::default());
        String::from_utf8(rendered.map_err(value_error)?).map_err(|_| value_error("that format is binary; use save"))
    }

    /// The saved form.
    fn to_json(&self) -> String {
        self.0.to_json()
    }

    /// The report of Frida's Profiler.
    fn to_xml(&self) -> String {
        self.0.to_xml()
    }

    /// The saved form, parsed.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("json")?.call_method1("loads", (self.0.to_json(),))
    }

    /// Raises AssertionError unless every budget holds, such as "lookup: p99 < 2ms".
    #[pyo3(signature = (*budgets))]
    fn assert_budget(&self, budgets: Vec<String>) -> PyResult<()> {
        let budgets: Vec<Budget> =
            budgets.iter().map(|budget| budget.parse()).collect::<Result<_, _>>().map_err(value_error)?;
        let verdict = self.0.check(&budgets).map_err(value_error)?;
        if verdict.passed() { Ok(()) } else { Err(PyAssertionError::new_err(verdict.to_string())) }
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}
