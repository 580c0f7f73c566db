//! Times and sizes in options. They have the grammar of budgets.

pub use slowcall_profile::quantity::{duration, size};
