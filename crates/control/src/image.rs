//! The modules of one process at one time.

use std::ops::Range;

use slowcall_symbols::VariableError;

use crate::Object;

/// A module in a process.
#[derive(Clone, Copy, Debug)]
pub struct Loaded {
    /// Its file.
    pub object: &'static Object,
    /// What is added to the file's addresses.
    pub bias: u64,
}

impl Loaded {
    /// The addresses that the file's bytes are at.
    pub fn span(&self) -> Range<u64> {
        let segments = self.object.module.segments();
        let start = segments.iter().map(|segment| segment.address).min().unwrap_or(0);
        let end = segments.iter().map(|segment| segment.address + segment.bytes.len() as u64).max().unwrap_or(0);
        self.bias.wrapping_add(start)..self.bias.wrapping_add(end)
    }
}

impl PartialEq for Loaded {
    fn eq(&self, other: &Self) -> bool {
        (self.object.id, self.bias) == (other.object.id, other.bias)
    }
}

/// A process's modules in load order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image(pub Vec<Loaded>);

/// A global variable in a process.
pub(crate) struct Global {
    pub address: u64,
    /// How many bytes are certain to be readable while the function that reads it runs.
    pub safe_bytes: u64,
}

impl Image {
    /// The index of the module that holds `address`.
    pub fn index_at(&self, address: u64) -> Option<usize> {
        self.0.iter().position(|loaded| loaded.span().contains(&address))
    }

    /// The variable that code in module `from` means by `name`.
    pub(crate) fn global(&self, name: &str, from: usize) -> Result<Option<Global>, VariableError> {
        let mut found = Vec::new();
        for (index, loaded) in self.0.iter().enumerate() {
            match loaded.object.module.variable(name) {
                Ok(variable) => found.extend(variable.map(|variable| (index, variable))),
                Err(error) if index == from => return Err(error),
                Err(_) => {}
            }
        }
        // Its own hidden variable; else the first exported one, as the loader chooses; else any.
        let rank = |&(index, variable): &(usize, slowcall_symbols::Variable)| {
            (index != from || variable.exported, !variable.exported, index)
        };
        Ok(found.into_iter().min_by_key(rank).map(|(index, variable)| Global {
            address: self.0[index].bias.wrapping_add(variable.address),
            safe_bytes: if index == from || index == 0 { variable.size } else { 0 },
        }))
    }
}
