//! What the agent is told about the Python functions to time, and how it names them and their values in a recording.

mod label;
mod pattern;
mod plan;
mod symbol;

pub use label::{Label, Problem, Tag};
pub use pattern::Name;
pub use plan::{Hole, MOST_NAMES, MOST_RULES, Plan, Root, Rule, Rules, Step, Transform, strings};
pub use symbol::Symbol;

/// The name of the agent's section for the functions that stay on the stack while Python code runs. They hold nothing
/// during a call, so a thread can be borrowed beneath them.
#[macro_export]
macro_rules! evaluator_section {
    () => {
        "slowcall_evaluator"
    };
}
