//! Decides which addresses to hook, and what for. It reads the modules' files, and touches no process.
//!
//! [`select`] says what a process should have, and [`diff`] what it lacks of that. [`add_callees`] widens the
//! difference for `--depth`, and [`by_address`] gathers the uses of each address.

mod addresses;
mod callees;
mod desired;
mod function;
mod head_start;
mod hookability;
mod module;
mod treatment;

pub(crate) use addresses::{AddressUses, IfuncChoices, ModuleHooks, TimedEntry, by_address, ifunc_resolvers};
pub(crate) use callees::add_callees;
pub(crate) use desired::{DesiredHooks, MissingHooks, diff, select};
pub(crate) use function::SelectedFunction;
pub use head_start::HeadStart;
pub use hookability::{Hookability, hookability};
pub(crate) use module::{ModuleSelection, Selector};
pub(crate) use treatment::{Treatment, treatment};

#[cfg(test)]
mod tests;
