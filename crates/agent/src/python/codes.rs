//! What is known of each code object. It holds no reference, so that code lives exactly as long as it would have.

use core::cell::Cell;
use core::ops::Range;

use slowcall_protocol::python::Rules;

use super::api::Object;
use super::frames::Code;

const INDEX_BITS: u32 = 18;
const GENERATION_BITS: u32 = 22;

/// How a function's calls are recorded. It is one word, so that it stays in a register.
#[derive(Clone, Copy)]
pub struct Timing(u64);

impl Timing {
    pub const NOT_CHOSEN: Self = Self(0);

    pub fn new(function: u32, rules: Rules, shown: Range<u8>) -> Self {
        let upper = rules.flags() | u32::from(shown.end) << 8 | u32::from(shown.start);
        Self(u64::from(upper) << 32 | u64::from(function))
    }

    #[inline(always)]
    pub fn is_chosen(self) -> bool {
        self.function() != 0
    }

    /// Its record.
    #[inline(always)]
    pub fn function(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn rules(self) -> Rules {
        Rules::of_call((self.0 >> 32) as u32)
    }

    /// The indices of the parameters that describe it when no rule does.
    #[inline(always)]
    pub fn shown(self) -> Range<usize> {
        usize::from((self.0 >> 32) as u8)..usize::from((self.0 >> 40) as u8)
    }

    /// Whether anything is noted when a call starts.
    #[inline(always)]
    pub fn is_noted(self) -> bool {
        !self.shown().is_empty() || self.rules() != Rules::default()
    }
}

/// One code object's entry. All zeros is a free one.
pub struct Entry {
    code: Cell<Option<Object>>,
    /// How often the entry has been freed.
    generation: Cell<u32>,
    /// The number of the next free entry.
    next_free: Cell<u32>,
    is_decided: Cell<bool>,
    timing: Cell<Timing>,
    /// It is not chosen, but tells when it yields or returns, since a throw has reached it.
    pub is_watched: Cell<bool>,
}

impl Entry {
    /// `None` until the patterns have been tried on it.
    #[inline(always)]
    pub fn timing(&self) -> Option<Timing> {
        self.is_decided.get().then(|| self.timing.get())
    }

    pub fn decide(&self, timing: Timing) {
        self.timing.set(timing);
        self.is_decided.set(true);
    }
}

/// Names a code object for as long as that lives, in [`Handle::BITS`] bits. It is never zero.
#[derive(Clone, Copy)]
pub struct Handle(pub u64);

impl Handle {
    pub const BITS: u32 = INDEX_BITS + GENERATION_BITS;
}

/// Entries are numbered from one. All zeros is an empty table.
pub struct CodeTable {
    used: Cell<u32>,
    first_free: Cell<u32>,
    entries: [Entry; 1 << INDEX_BITS],
}

impl CodeTable {
    #[inline(always)]
    pub fn entry(&self, number: u32) -> &Entry {
        &self.entries[number as usize % self.entries.len()]
    }

    /// The number of a new entry, unless the table is full.
    pub fn add(&self, code: Code) -> Option<u32> {
        let mut number = self.first_free.get();
        if number != 0 {
            self.first_free.set(self.entry(number).next_free.get());
        } else {
            number = Some(self.used.get() + 1).filter(|&next| (next as usize) < self.entries.len())?;
            self.used.set(number);
        }
        self.entry(number).code.set(Some(code.0));
        Some(number)
    }

    pub fn remove(&self, number: u32) {
        let entry = self.entry(number);
        if entry.code.take().is_some() {
            entry.is_decided.set(false);
            entry.is_watched.set(false);
            entry.generation.set((entry.generation.get() + 1) % (1 << GENERATION_BITS));
            entry.next_free.set(self.first_free.replace(number));
        }
    }

    pub fn handle(&self, number: u32) -> Handle {
        Handle(u64::from(self.entry(number).generation.get()) << INDEX_BITS | u64::from(number))
    }

    /// `None` once it has been freed.
    pub fn code_of(&self, handle: Handle) -> Option<Code> {
        let number = (handle.0 % (1 << INDEX_BITS)) as u32;
        self.entry(number).code.get().filter(|_| self.handle(number).0 == handle.0).map(Code)
    }

    /// Every live code object that is chosen or watched.
    pub fn followed(&self) -> impl Iterator<Item = Code> {
        let entries = (1..=self.used.get()).map(|number| self.entry(number));
        let followed = entries.filter(|entry| entry.is_watched.get() || entry.timing().is_some_and(Timing::is_chosen));
        followed.filter_map(|entry| entry.code.get().map(Code))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Box<CodeTable> {
        // SAFETY: all zeros is an empty table.
        unsafe { Box::new_zeroed().assume_init() }
    }

    fn code(address: usize) -> Code {
        Code(Object::at(address).unwrap())
    }

    #[test]
    fn a_handle_never_names_the_code_that_took_its_place() {
        let table = table();
        let number = table.add(code(16)).unwrap();
        let handle = table.handle(number);
        table.remove(number);
        assert_eq!(table.add(code(16)), Some(number));
        assert!(table.code_of(handle).is_none());
    }

    #[test]
    fn a_full_table_refuses_more() {
        let table = table();
        assert_eq!((0..1 << 20).map_while(|_| table.add(code(16))).count(), (1 << INDEX_BITS) - 1);
    }
}
