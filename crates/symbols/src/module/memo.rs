//! Remembers answers that take a pass over a module's symbols. Each process of a server brings the same questions.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// The answers so far, which are kept for good.
#[derive(Debug)]
pub struct Memo<Question, Answer>(Mutex<BTreeMap<Question, Answer>>);

impl<Question, Answer> Default for Memo<Question, Answer> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Question: Ord, Answer: Clone> Memo<Question, Answer> {
    /// The earlier answer, or else that of `find`. Other threads wait meanwhile, rather than do the same work.
    pub fn answer(&self, question: Question, find: impl FnOnce() -> Answer) -> Answer {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(question).or_insert_with(find).clone()
    }
}
