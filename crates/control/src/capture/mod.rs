//! What is captured from a call: chosen for each entry, compiled into a recipe, and formatted when a report is made.
//!
//! `place`, `locate`, `signature`, `shown` and `containers` use debug information to give parameters' names their meaning.
//! `summary` describes a call by them where there is no template.

mod choose;
mod compile;
mod containers;
mod explored;
mod format;
mod locate;
mod mark;
mod place;
mod reads;
mod results;
mod shown;
mod signature;
mod study;
mod summary;
#[cfg(test)]
mod tests;

pub(crate) use choose::{Choice, choose};
pub(crate) use mark::MarkCapture;
pub(crate) use reads::{Capture, reads_memory};
use signature::Signature;
pub(crate) use study::{EntryFacts, ModuleFacts};
