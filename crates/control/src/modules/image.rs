//! The modules of one process at one time.

use std::ops::Range;

use slowcall_symbols::{Function, Module, Variable, VariableError};

use super::Object;

/// An address in a process. The addresses that this crate keeps as plain numbers are those of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RunTimeAddress(pub u64);

/// A module in a process.
#[derive(Clone, Copy, Debug)]
pub struct Loaded {
    /// Its file.
    pub object: &'static Object,
    /// What is added to the file's addresses.
    pub bias: u64,
}

impl Loaded {
    /// The run-time addresses that the file's bytes are at.
    pub fn span(&self) -> Range<u64> {
        let segments = self.object.module.segments();
        let start = segments.iter().map(|segment| segment.address).min().unwrap_or(0);
        let end = segments.iter().map(|segment| segment.address + segment.bytes.len() as u64).max().unwrap_or(0);
        self.locate(start).0..self.locate(end).0
    }

    pub(crate) fn module(&self) -> &'static Module {
        &self.object.module
    }

    pub(crate) fn locate(&self, file_address: u64) -> RunTimeAddress {
        RunTimeAddress(self.bias.wrapping_add(file_address))
    }

    /// The address in the file, if the module holds `address`.
    pub(crate) fn file_address(&self, address: RunTimeAddress) -> Option<u64> {
        self.span().contains(&address.0).then(|| address.0.wrapping_sub(self.bias))
    }

    /// Tells it from every other file, and from the same file in another place.
    pub(crate) fn identity(&self) -> (usize, u64) {
        (self.object.id, self.bias)
    }
}

impl PartialEq for Loaded {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

/// A process's modules in load order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image(pub Vec<Loaded>);

/// A global variable in a process.
pub(crate) struct Global {
    pub address: RunTimeAddress,
    /// How many bytes are certain to be readable while the function that reads it runs.
    pub safe_bytes: u64,
}

impl Image {
    /// The index of the module that holds a run-time address. One module can lie in a gap between another's segments.
    pub fn index_at(&self, address: u64) -> Option<usize> {
        let around = self.0.iter().map(Loaded::span).enumerate().filter(|(_, span)| span.contains(&address));
        around.max_by_key(|(_, span)| span.start).map(|(index, _)| index)
    }

    /// The index of the module that holds `address`, and the address in its file.
    pub(crate) fn find(&self, address: RunTimeAddress) -> Option<(usize, u64)> {
        let index = self.index_at(address.0)?;
        Some((index, self.0[index].file_address(address)?))
    }

    /// The function that starts at a run-time address, with the index of its module, or why there is none.
    pub fn function_at(&self, address: u64) -> Result<(usize, Function), &'static str> {
        let (index, address) = self.find(RunTimeAddress(address)).ok_or("it is in no loaded module")?;
        let module = self.0[index].module();
        let ranges = module.function_ranges();
        let enclosing = ranges.get(ranges.partition_point(|range| range.end <= address));
        if enclosing.is_some_and(|range| range.start < address) {
            return Err("it is in the middle of a function");
        }
        let mut function = module.functions_at(&[address]).pop().ok_or("it is not the start of code")?;
        // The caller has the address that calls arrive at, even if an IFUNC's resolver is there.
        for entry in &mut function.entries {
            entry.indirect = false;
            entry.part = false;
        }
        Ok((index, function))
    }

    /// The variable that code in the module with the index `from` means by `name`.
    pub(crate) fn global(&self, name: &str, from: usize) -> Result<Option<Global>, VariableError> {
        let mut found = Vec::new();
        for (index, loaded) in self.0.iter().enumerate() {
            match loaded.object.variable(name) {
                Ok(variable) => found.extend(variable.map(|variable| (index, variable))),
                Err(error) if index == from => return Err(error),
                Err(_) => {}
            }
        }
        // The module's own hidden variable; else the first exported one, as the loader chooses; else any.
        let rank =
            |&(index, variable): &(usize, Variable)| (index != from || variable.exported, !variable.exported, index);
        Ok(found.into_iter().min_by_key(rank).map(|(index, variable)| {
            // Any other module may be unloaded meanwhile.
            let is_lasting = index == from || index == 0;
            let safe_bytes = if is_lasting { variable.size } else { 0 };
            Global { address: self.0[index].locate(variable.address), safe_bytes }
        }))
    }
}

/// Gives images the numbers that copied stacks name them by. An image's number is its index plus one.
#[derive(Debug, Default)]
pub(crate) struct ImageTable(Vec<Image>);

impl ImageTable {
    /// A recent image keeps its number, so a library that comes and goes adds no new ones.
    pub fn add(&mut self, image: Image) -> u64 {
        const RECENT: usize = 64;
        let mut recent = self.0.iter().enumerate().rev().take(RECENT);
        if let Some((index, _)) = recent.find(|(_, known)| **known == image) {
            return index as u64 + 1;
        }
        self.0.push(image);
        self.0.len() as u64
    }

    pub fn get(&self, number: u64) -> Option<&Image> {
        self.0.get((number as usize).checked_sub(1)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules::fixtures::{function, image, program};

    fn leaf_address() -> u64 {
        program().locate(function(program(), "fixture_leaf").entries[0].address).0
    }

    #[test]
    fn a_function_is_found_by_its_run_time_address() {
        assert_eq!(image().function_at(leaf_address()).unwrap().1.name, "fixture_leaf");
    }

    #[test]
    fn an_address_inside_a_function_is_refused() {
        assert_eq!(image().function_at(leaf_address() + 1), Err("it is in the middle of a function"));
    }

    #[test]
    fn a_variable_of_another_library_is_not_taken_to_stay_readable() {
        let safe_bytes = |from| image().global("opterr", from).unwrap().unwrap().safe_bytes;
        assert_eq!([safe_bytes(0), safe_bytes(1)], [0, 4]);
    }

    #[test]
    fn an_image_that_comes_back_keeps_its_number() {
        let mut table = ImageTable::default();
        let numbers = [image(), Image(vec![program()]), image()].map(|image| table.add(image));
        assert_eq!(numbers, [1, 2, 1]);
    }
}
