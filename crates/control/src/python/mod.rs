//! Python functions: the plan for an interpreter's agent, and the names and values that it records.
//!
//! The agent tries the patterns itself, on each function that runs. So a controller learns which functions there are
//! only to list them, or to say why a pattern found none.

mod definition;
mod heap;
mod interpreter;
mod labels;
mod ledger;
mod plan;
mod source;
mod values;

pub use definition::{Definition, no_python_match};
pub use heap::definitions_in_memory;
pub(crate) use interpreter::probes;
pub(crate) use ledger::PythonLedger;
pub use source::definitions_in_file;
pub(crate) use values::key;
