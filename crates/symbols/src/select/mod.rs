//! Finds functions and variables by the names that users write or by address, and suggests names where there are none.

mod by_address;
mod candidate;
mod forwarding;
mod function;
mod futures;
mod near;
pub(crate) mod prefilter;
mod search;
mod variable;
mod wanted;

pub use function::{Entry, Function};
pub use variable::{Variable, VariableError};
pub(crate) use wanted::Wanted;

fn sorted_set<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}
