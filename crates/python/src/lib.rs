//! The native part of the Python package. `python/slowcall/_native.pyi` has its types.

mod block;
mod caller;
mod calls;
mod frames;
#[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
mod hooks;
mod profile;
mod stack;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
fn native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<frames::FrameProfiler>()?;
    module.add_class::<frames::Frame>()?;
    block::install(module.py())?;
    module.add_class::<frames::ManualClock>()?;
    module.add_class::<profile::Profile>()?;
    module.add_class::<profile::CallPath>()?;
    module.add_class::<calls::Profiled>()?;
    module.add_class::<calls::Polled>()?;
    module.add_function(wrap_pyfunction!(stack::on_garbage_collection, module)?)?;
    #[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
    hooks::register(module)?;
    Ok(())
}
