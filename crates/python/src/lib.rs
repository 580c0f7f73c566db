//! The native part of the Python package. `python/slowcall/_native.pyi` has its types.

mod block;
mod c_stack;
mod caller;
mod decorated;
mod frames;
#[cfg(has_hooks)]
mod hooks;
mod polled;
mod profile;
mod stack;
#[cfg(thread_exit_unwinds)]
mod thread_exit;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
fn native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<frames::FrameProfiler>()?;
    module.add_class::<block::Frame>()?;
    block::install(module.py())?;
    module.add_class::<frames::ManualClock>()?;
    module.add_class::<profile::Profile>()?;
    module.add_class::<profile::CallPath>()?;
    decorated::register(module)?;
    module.add_class::<polled::Polled>()?;
    module.add_function(wrap_pyfunction!(stack::on_garbage_collection, module)?)?;
    #[cfg(has_hooks)]
    hooks::register(module)?;
    Ok(())
}
