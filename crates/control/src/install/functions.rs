//! The timed functions of a recording, with the names that their records lack.

use std::collections::{BTreeSet, HashMap};

use slowcall_profile::{Function, Role};
use slowcall_protocol::recipe::Sampler;
use slowcall_read::Hooked;
use slowcall_record::layout::function_flags;
use slowcall_record::{Offset, Recorder};
use slowcall_symbols::Module;

use crate::capture::Capture;
use crate::modules::Object;
use crate::select::SelectedFunction;
use crate::spec::Spec;

/// Gives a function one record, however many entries it has and however many processes hook it.
#[derive(Debug, Default)]
pub(crate) struct FunctionTable {
    rows: Vec<Row>,
    indices: HashMap<Key, usize>,
    /// The names that turned out to share a function's address, by its name and its module's.
    aliases: HashMap<(String, String), BTreeSet<String>>,
}

#[derive(Debug)]
struct Row {
    hooked: Hooked,
    /// Where any process has the function hooked.
    entries: Vec<Entry>,
}

/// An address in a module's file at which a function starts.
pub type Entry = (&'static Object, u64);

/// What tells a function's figures from all others.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Key {
    name: String,
    module: String,
    /// The name of a requested function's sampler, and its form in the agent.
    own_sampler: Option<(String, (Sampler, u64))>,
}

impl Key {
    fn of(selected: &SelectedFunction, module: &Module) -> Self {
        Self {
            name: selected.function.name.clone(),
            module: module.name().to_owned(),
            own_sampler: selected.custom().map(|custom| (custom.sampler.to_string(), custom.sampler.in_agent(0))),
        }
    }
}

impl FunctionTable {
    /// The function's record, unless it has none yet and the recording is full.
    pub(super) fn record_of(
        &mut self,
        recorder: &Recorder,
        spec: &Spec,
        selected: &SelectedFunction,
        module: &Module,
        capture: &Capture,
    ) -> Option<Offset> {
        let key = Key::of(selected, module);
        if let Some(&index) = self.indices.get(&key) {
            return Some(self.rows[index].hooked.offset);
        }
        let idle = if selected.role == Role::Idle { function_flags::IDLE } else { 0 };
        let offset = recorder.add_function(capture.function_flags() | idle)?;
        let (sampler, _) = selected.sampler(spec, module);
        let mut function = Function::default();
        function.name.clone_from(&key.name);
        function.module.clone_from(&key.module);
        function.aliases.clone_from(&selected.function.aliases);
        function.role = selected.role;
        function.per_poll = selected.function.per_poll;
        function.sampler = sampler.to_string();
        function.unit = sampler.unit().to_owned();
        function.sampler_note = sampler.caveat().to_owned();
        self.indices.insert(key, self.rows.len());
        self.rows.push(Row { hooked: Hooked { offset, function, scale: sampler.scale() }, entries: Vec::new() });
        Some(offset)
    }

    /// Records that a process has the function hooked.
    pub(super) fn confirm(&mut self, selected: &SelectedFunction, (object, address): Entry) {
        if let Some(&index) = self.indices.get(&Key::of(selected, &object.module)) {
            let row = &mut self.rows[index];
            if !row.entries.iter().any(|&(known, at)| (known.id, at) == (object.id, address)) {
                row.entries.push((object, address));
            }
            row.hooked.function.unfollowed_calls = selected.unfollowed_calls;
        }
    }

    pub(super) fn add_aliases(&mut self, selected: &SelectedFunction, module: &Module, aliases: &[String]) {
        for alias in aliases {
            let names = (selected.function.name.clone(), module.name().to_owned());
            self.aliases.entry(names).or_default().insert(alias.clone());
        }
    }

    /// Whether any process has a chosen function hooked.
    pub fn has_chosen(&self) -> bool {
        self.rows.iter().any(|row| !row.entries.is_empty() && row.hooked.function.role == Role::Chosen)
    }

    /// Where the functions with this name are hooked.
    pub fn entries(&self, name: &str) -> Vec<Entry> {
        let rows = self.rows.iter().filter(|row| row.hooked.function.name == name);
        rows.flat_map(|row| &row.entries).copied().collect()
    }

    /// The functions that any process has hooked.
    pub fn hooked(&self) -> Vec<Hooked> {
        let mut all = Vec::new();
        for row in self.rows.iter().filter(|row| !row.entries.is_empty()) {
            let mut hooked = row.hooked.clone();
            let Function { name, module, aliases, .. } = &mut hooked.function;
            if let Some(found) = self.aliases.get(&(name.clone(), module.clone())) {
                let new: Vec<_> = found.iter().filter(|alias| !aliases.contains(alias)).cloned().collect();
                aliases.splice(..0, new);
            }
            all.push(hooked);
        }
        all
    }
}
