//! What is captured from a call: chosen for each entry, compiled into a recipe, and formatted when a report is made.
//!
//! `place`, `locate`, `signature` and `shown` use debug information to give parameters' names their meaning.

mod choose;
mod compile;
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
#[cfg(test)]
mod tests;

pub(crate) use choose::{Choice, choose};
pub(crate) use mark::MarkCapture;
pub(crate) use reads::{Capture, reads_memory};
use signature::Signature;
pub(crate) use study::{EntryFacts, ModuleFacts};
