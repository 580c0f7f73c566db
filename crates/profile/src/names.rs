//! What reports call a profile, its functions, their stack frames and a thread's states.

use std::collections::{HashMap, HashSet};

use crate::model::{Function, InsideStack, Profile, StackFrame, ThreadState};
use crate::shorten::without_generics;

pub(crate) struct Names<'a> {
    by_id: HashMap<u32, &'a Function>,
    /// Names that more than one module has.
    namesakes: HashSet<&'a str>,
}

impl<'a> Names<'a> {
    pub(crate) fn new(profile: &'a Profile) -> Self {
        let mut modules = HashMap::new();
        let hooked = profile.functions.iter().map(|function| (&function.name, &function.module));
        let namesakes = hooked
            .chain(profile.skipped.iter().map(|skipped| (&skipped.name, &skipped.module)))
            .filter(|&(name, module)| *modules.entry(name).or_insert(module) != module)
            .map(|(name, _)| name.as_str())
            .collect();
        Self { by_id: profile.functions.iter().map(|function| (function.id, function)).collect(), namesakes }
    }

    pub(crate) fn function(&self, id: u32) -> Option<&'a Function> {
        self.by_id.get(&id).copied()
    }

    /// The name, with its module in pattern syntax where another module has it too.
    pub(crate) fn qualified(&self, name: &str, module: &str) -> String {
        if self.namesakes.contains(name) && !module.is_empty() { format!("{name}@{module}") } else { name.to_owned() }
    }

    pub(crate) fn of(&self, function: &Function) -> String {
        self.qualified(&function.name, &function.module)
    }

    /// The name of one step of a path.
    pub(crate) fn of_step(&self, name: &str, id: Option<u32>) -> String {
        id.and_then(|id| self.function(id)).map_or_else(|| name.to_owned(), |function| self.of(function))
    }
}

impl Profile {
    /// The command line, or the product's name if there is none.
    pub(crate) fn title(&self) -> String {
        let quoted = |argument: &String| {
            let needs_quotes = argument.is_empty() || argument.contains(char::is_whitespace);
            if needs_quotes { format!("'{argument}'") } else { argument.clone() }
        };
        if self.command.is_empty() {
            return "slowcall".to_owned();
        }
        self.command.iter().map(quoted).collect::<Vec<_>>().join(" ")
    }
}

impl StackFrame {
    /// Its function without generics, or else its module and offset.
    pub(crate) fn short_name(&self) -> String {
        if self.is_named() || self.module.is_empty() {
            return without_generics(&self.function);
        }
        format!("{}+{}", self.module, self.function)
    }

    /// `FILE:LINE`, without the file's folders.
    pub(crate) fn file_and_line(&self) -> Option<String> {
        Some(format!("{}:{}", file_name(self.file.as_ref()?), self.line?))
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

impl InsideStack {
    /// Such as `running` or `blocked in read on /db`.
    pub(crate) fn state_in_words(&self) -> String {
        match (self.state, self.syscall.as_str(), self.on.as_str()) {
            (ThreadState::Runnable, ..) => "waiting for a CPU".to_owned(),
            (ThreadState::Running, ..) if self.page_faults => "page faults".to_owned(),
            (ThreadState::Running, ..) => "running".to_owned(),
            (ThreadState::Blocked, "", _) => "blocked".to_owned(),
            (ThreadState::Blocked, syscall, "") => format!("blocked in {syscall}"),
            (ThreadState::Blocked, syscall, on) => format!("blocked in {syscall} on {on}"),
        }
    }
}
