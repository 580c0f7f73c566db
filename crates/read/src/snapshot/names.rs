//! Which function each record stands for.

use std::collections::HashMap;

use slowcall_profile::{Function, Kind};
use slowcall_record::{Offset, Recorder};

use super::loops::{self, Homes};
use crate::catalog::{Catalog, Hooked, Scale};

/// The functions of a profile by their records.
pub(super) struct Names {
    functions: Vec<Hooked>,
    ids: HashMap<Offset, usize>,
}

impl Names {
    pub fn new(recorder: &Recorder, catalog: &dyn Catalog, homes: &Homes) -> Self {
        let mut frames: Vec<_> = recorder.frames().take(recorder.settings().max_names as usize * 2 + 2).collect();
        frames.sort_unstable();
        frames.dedup();
        let frame = |offset| {
            let mut function = Function::default();
            function.kind = Kind::Frame;
            function.name = String::from_utf8_lossy(&recorder.frame_name(offset).collect::<Vec<_>>()).into_owned();
            Hooked { offset, function, scale: Scale::Wall }
        };
        let functions: Vec<_> = catalog
            .functions()
            .into_iter()
            .chain(catalog.labelled_functions(recorder))
            .chain(loops::named(recorder, catalog, homes))
            .chain(frames.into_iter().map(frame))
            .collect();
        let ids = functions.iter().enumerate().rev().map(|(id, hooked)| (hooked.offset, id)).collect();
        Self { functions, ids }
    }

    /// Every function with its id.
    pub fn all(&self) -> impl Iterator<Item = (u32, &Hooked)> {
        (0..).zip(&self.functions)
    }

    /// A function's id and name.
    pub fn get(&self, function: Offset) -> Option<(u32, &str)> {
        self.ids.get(&function).map(|&id| (id as u32, self.functions[id].function.name.as_str()))
    }

    pub fn hooked(&self, function: Offset) -> Option<&Hooked> {
        self.ids.get(&function).map(|&id| &self.functions[id])
    }

    pub fn is_frame(&self, function: Offset) -> bool {
        self.ids.get(&function).is_some_and(|&id| self.functions[id].function.kind == Kind::Frame)
    }

    /// Whether its calls have no place in the tree.
    pub fn is_detached(&self, function: Offset) -> bool {
        self.hooked(function).is_some_and(|hooked| !hooked.function.kind.is_in_tree())
    }

    pub fn scale(&self, function: Offset) -> Scale {
        self.ids.get(&function).map_or(Scale::Wall, |&id| self.functions[id].scale)
    }
}
