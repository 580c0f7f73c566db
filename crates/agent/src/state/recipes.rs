//! A recording's recipes by number, in private memory: a scribbled recipe could read any address unchecked.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};

use slowcall_intercept::sys::Mapping;
use slowcall_protocol::recipe::{Recipe, Sampler};
use slowcall_protocol::{FIRST_MARK, Timed};

use crate::os::process::ControlLock;

const NUMBERS: usize = 1 << 16;
const WORDS: usize = 1 << 18;

#[repr(C)]
struct Index {
    /// Where each recipe's length is among the words, or zero. Entry zero counts the words in use.
    starts: [AtomicU32; NUMBERS],
}

/// An [`Index`], then the words. A recipe's words never change once it has been published.
pub struct RecipeTable(Mapping);

impl RecipeTable {
    pub fn new() -> Option<Self> {
        Mapping::zeroed(size_of::<Index>() + WORDS * size_of::<u64>()).ok().map(Self)
    }

    #[inline(always)]
    fn index(&self) -> &Index {
        // SAFETY: the mapping starts with room for one, and zeros are valid.
        unsafe { &*(self.0.address() as *const Index) }
    }

    #[inline(always)]
    fn word(&self, index: usize) -> *mut u64 {
        ((self.0.address() + size_of::<Index>()) as *mut u64).wrapping_add(index)
    }

    /// What was added under this number: a recipe, or a site's marks.
    #[inline(always)]
    fn words(&self, number: u16) -> Option<&[u64]> {
        let start = self.index().starts[usize::from(number)].load(Acquire) as usize;
        // SAFETY: `add` wrote a length there and that many words after it, before it published the start.
        (number != 0 && start != 0)
            .then(|| unsafe { core::slice::from_raw_parts(self.word(start + 1), *self.word(start) as usize) })
    }

    /// A site's marks. The number may come from the recording, and a recipe read as marks could read any address.
    #[inline(always)]
    pub fn marks(&self, number: u16) -> &[u64] {
        self.words(number).filter(|_| number >= FIRST_MARK).unwrap_or_default()
    }

    /// The recipe of a call with these flags. Likewise, that is never a site's marks.
    #[inline(always)]
    pub fn recipe(&self, flags: u32) -> Option<Recipe<'_>> {
        let number = Timed::recipe_of(flags);
        Recipe::read(self.words(number).filter(|_| number < FIRST_MARK)?)
    }

    /// The sampler of that recipe and its argument, without the work of finding the programs.
    #[inline(always)]
    pub fn sampler(&self, flags: u32) -> Option<(Sampler, u64)> {
        let number = Timed::recipe_of(flags);
        Recipe::read_sampler(self.words(number).filter(|_| number < FIRST_MARK)?)
    }

    /// Adds or replaces a recipe. When the table is full, the number is left without one.
    pub fn add(&self, _: &ControlLock, number: u16, words: &[u64]) {
        if number == 0 || self.words(number) == Some(words) {
            return;
        }
        let starts = &self.index().starts;
        let start = starts[0].load(Acquire) as usize + 1;
        let fits = start + 1 + words.len() <= WORDS;
        if fits {
            // SAFETY: these words are within the mapping and past all that are published, and the lock is held.
            unsafe {
                self.word(start).write(words.len() as u64);
                self.word(start + 1).copy_from_nonoverlapping(words.as_ptr(), words.len());
            }
            starts[0].store((start + words.len()) as u32, Release);
        }
        starts[usize::from(number)].store(if fits { start as u32 } else { 0 }, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::{RecipeTable, WORDS};
    use crate::os::process::ControlLock;

    #[test]
    fn a_recipe_can_be_replaced() {
        let table = RecipeTable::new().unwrap();
        table.add(&ControlLock::take(), 7, &[1, 2]);
        table.add(&ControlLock::take(), 7, &[3]);
        assert_eq!(table.words(7), Some(&[3][..]));
    }

    #[test]
    fn a_recipe_is_not_given_as_marks() {
        let table = RecipeTable::new().unwrap();
        table.add(&ControlLock::take(), 7, &[1, 2]);
        assert_eq!(table.marks(7), []);
    }

    #[test]
    fn number_zero_never_has_a_recipe() {
        let table = RecipeTable::new().unwrap();
        table.add(&ControlLock::take(), 1, &[1]);
        assert_eq!(table.words(0), None);
    }

    #[test]
    fn a_recipe_that_does_not_fit_leaves_its_number_empty() {
        let table = RecipeTable::new().unwrap();
        table.add(&ControlLock::take(), 1, &[1]);
        table.add(&ControlLock::take(), 1, &vec![0; WORDS]);
        assert_eq!(table.words(1), None);
    }
}
