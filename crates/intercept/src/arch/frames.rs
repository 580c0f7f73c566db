//! What the stack at an entry and at a return tells, on any CPU.

use super::stubs::{Entry, Return, undiverted};

impl Entry {
    /// Where the return address is.
    pub fn return_slot(&self) -> usize {
        &raw const self.return_address as usize
    }

    /// Has `code` run with its return address left alone, unless the route is changed afterwards.
    #[inline(always)]
    pub fn run_undiverted(&mut self, code: usize) {
        self.value_then_code = code;
        self.route = undiverted as *const () as usize;
    }

    /// Where the stack holds the integer argument `index`, which must be past those in registers.
    pub fn stack_argument_address(&self, index: usize) -> usize {
        self.return_slot() + (index + 1 - self.registers.arguments.len()) * size_of::<usize>()
    }
}

impl Return {
    /// Where the return address is.
    pub fn return_slot(&self) -> usize {
        &raw const self.return_address as usize
    }
}
