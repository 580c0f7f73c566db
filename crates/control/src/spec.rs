//! What the user asked to have profiled.

use slowcall_symbols::{Function, Module, Pattern};
use slowcall_template::Template;

use crate::SamplerChoice;

/// A setting for the functions that a pattern matches. Of several that match, the last holds.
#[derive(Clone, Debug)]
pub struct Rule<T> {
    /// Which functions.
    pub pattern: Pattern,
    /// The setting.
    pub value: T,
}

/// How to describe a call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Describe {
    /// What to show.
    pub template: Template,
    /// Read memory when a worst call returns, rather than at every entry.
    pub after: bool,
}

/// A condition on the module that holds some functions, for templates that depend on its version.
#[derive(Clone, Debug)]
pub struct Requirement {
    /// The functions.
    pub function: Pattern,
    /// The module must hold one of these texts, or nothing in it is hooked.
    pub any_text: Vec<String>,
    /// What to tell the user then.
    pub message: String,
}

/// The functions to profile, and what to record of their calls.
#[derive(Clone, Debug)]
pub struct Spec {
    /// The chosen functions.
    pub functions: Vec<Pattern>,
    /// Functions to leave out.
    pub skip: Vec<Pattern>,
    /// Descriptions.
    pub describe: Vec<Rule<Describe>>,
    /// Keys to group calls by.
    pub by: Vec<Rule<Template>>,
    /// Samplers for the chosen functions.
    pub samplers: Vec<Rule<SamplerChoice>>,
    /// Functions whose time does not count against their callers.
    pub idle: Vec<Pattern>,
    /// Conditions on modules.
    pub requirements: Vec<Requirement>,
    /// How many levels of callees to hook below the chosen functions.
    pub depth: usize,
    /// Whether to hook the C library's blocking calls.
    pub waits: bool,
    /// Whether to time the functions that read their own return address, which then get a gate's.
    pub any_caller: bool,
    /// How many calls to search for texts, instead of describing any.
    pub explore: u32,
    /// Whether to record argument values.
    pub arguments: bool,
    /// How much of a text is kept.
    pub text_limit: TextLimit,
}

/// How much of a text is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TextLimit {
    /// At most this many bytes.
    pub bytes: usize,
    /// And nothing after this word, which is in lower case and padded with zeros.
    pub last_word: Option<[u8; 8]>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            functions: Vec::new(),
            skip: Vec::new(),
            describe: Vec::new(),
            by: Vec::new(),
            samplers: Vec::new(),
            idle: Vec::new(),
            requirements: Vec::new(),
            depth: 0,
            waits: false,
            any_caller: false,
            explore: 0,
            arguments: true,
            text_limit: TextLimit { bytes: 256, last_word: None },
        }
    }
}

/// The index and the setting of the rule that holds for a function.
pub(crate) fn rule_for<'a, T>(rules: &'a [Rule<T>], function: &Function, module: &Module) -> Option<(usize, &'a T)> {
    let matching = rules.iter().enumerate().rfind(|(_, rule)| function.matches(&rule.pattern, module));
    matching.map(|(index, rule)| (index, &rule.value))
}
