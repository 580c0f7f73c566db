//! From an address to the function or variable that holds it.

use super::candidate::Named;
use crate::elf::{Kind, Symbol};
use crate::module::Module;
use crate::names::Name;

impl Module {
    /// The most public name of the function whose symbol covers `address`.
    pub fn symbol_at(&self, address: u64) -> Option<String> {
        most_public_name(self.symbols_covering(address).filter(|symbol| self.is_function(symbol)))
    }

    /// The most public name of the global or static variable that has a byte at `address`.
    pub fn variable_at(&self, address: u64) -> Option<String> {
        // Linkers mark the bounds of sections with data symbols that have no size.
        most_public_name(self.symbols_covering(address).filter(|symbol| symbol.kind == Kind::Data && symbol.size > 0))
    }

    /// Where the function around `address` starts, going by unwind information or else by symbols.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        if let Some(extent) = self.fde_extent(address) {
            return Some(extent.start);
        }
        let functions = self.symbols_covering(address).filter(|symbol| self.is_function(symbol));
        functions.map(|symbol| symbol.address).max()
    }
}

fn most_public_name<'a>(symbols: impl Iterator<Item = Symbol<'a>>) -> Option<String> {
    let named = symbols.filter_map(|symbol| Some(Named::new(symbol, Name::new(symbol.name()?))));
    let best = named.min_by(|left, right| left.obscurity().cmp(&right.obscurity()))?;
    Some(best.name.readable.into_owned())
}

#[cfg(test)]
mod tests {
    use object::elf::{STB_LOCAL, STT_OBJECT};

    use super::*;
    use crate::elf::fixture::{Builder, CODE};

    const DATA: u64 = 0x8000;

    fn shop() -> Module {
        let functions = Builder::default().code(&[0; 32]).function("__put", CODE).function("put", CODE);
        Module::built(functions.symbol("_ZN5Store4lockE", DATA, STB_LOCAL.0, STT_OBJECT.0))
    }

    #[test]
    fn a_function_goes_by_its_most_public_name() {
        assert_eq!(shop().symbol_at(CODE + 15).as_deref(), Some("put"));
    }

    #[test]
    fn code_past_the_end_of_a_symbol_has_no_name() {
        assert_eq!(shop().symbol_at(CODE + 16), None);
    }

    #[test]
    fn a_function_without_unwind_information_starts_at_its_symbol() {
        assert_eq!(shop().function_start(CODE + 15), Some(CODE));
    }

    #[test]
    fn code_that_nothing_describes_has_no_start() {
        assert_eq!(shop().function_start(CODE + 16), None);
    }

    #[test]
    fn a_field_is_named_after_its_variable() {
        assert_eq!(shop().variable_at(DATA + 8).as_deref(), Some("Store::lock"));
    }

    #[test]
    fn data_past_the_end_of_a_variable_has_no_name() {
        assert_eq!(shop().variable_at(DATA + 16), None);
    }

    #[test]
    fn a_function_is_no_variable() {
        assert_eq!(shop().variable_at(CODE), None);
    }
}
