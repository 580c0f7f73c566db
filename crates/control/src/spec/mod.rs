//! What the user asked to have profiled: by patterns and rules in a [`Spec`], or one function at a time in a
//! [`Request`].

mod mark;
mod python;
mod request;
mod sampler;

pub use mark::MarkRule;
pub(crate) use python::PythonRule;
pub use python::PythonSpec;
pub use request::{Custom, Describer, Formatter, Request, Use};
pub use sampler::{SamplerChoice, UnknownSampler};
use slowcall_protocol::{COUNTERS, MALLOC_BYTES};
use slowcall_symbols::{Function, Module, Pattern};
use slowcall_template::Template;

/// A thread's counters of allocations come first, and the rest are for `calls:` samplers.
const FIRST_CALL_COUNTER: usize = MALLOC_BYTES + 1;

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
    /// The chosen Python functions, and the rules for them.
    pub python: PythonSpec,
    /// Functions to leave out.
    pub skip: Vec<Pattern>,
    /// Where spans begin, pass steps and end.
    pub marks: Vec<MarkRule>,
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
    /// Whether to record the global frames of a program that uses the slowcall library.
    pub frames: bool,
    /// Whether to learn which threads wake late calls.
    pub notes_wakes: bool,
    /// Whether to time each thread's stretches of work between idle waits.
    pub stalls: bool,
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
            python: PythonSpec::default(),
            skip: Vec::new(),
            marks: Vec::new(),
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
            frames: true,
            notes_wakes: false,
            stalls: false,
        }
    }
}

impl Spec {
    /// How many `calls:` samplers there can be.
    pub const MOST_COUNTING_SAMPLERS: usize = COUNTERS - FIRST_CALL_COUNTER;

    /// Why a module must be left alone, if it fails a requirement.
    pub fn refusal_of(&self, module: &Module) -> Option<String> {
        let is_failed = |requirement: &&Requirement| {
            has_match(&requirement.function, module) && !requirement.any_text.iter().any(|text| module.holds_text(text))
        };
        let failed = self.requirements.iter().find(is_failed)?;
        Some(format!("{} is a version that these settings don't know: {}", module.name(), failed.message))
    }

    /// The thread's counter for the `calls:` sampler of the rule with this index.
    pub(crate) fn counter_of(&self, rule: usize) -> usize {
        let earlier = self.samplers[..rule].iter().filter(|rule| matches!(rule.value, SamplerChoice::Calls(_)));
        (FIRST_CALL_COUNTER + earlier.count()).min(COUNTERS - 1)
    }

    /// The patterns that name functions without choosing them: the idle ones, those that a sampler counts, and marks.
    pub(crate) fn auxiliary_patterns(&self) -> impl Iterator<Item = &Pattern> {
        let counted = self.samplers.iter().flat_map(|rule| rule.value.counted());
        self.idle.iter().chain(counted).chain(self.marks.iter().map(|mark| &mark.function))
    }
}

/// The index and the setting of the rule that holds for a function.
pub(crate) fn rule_for<'a, T>(rules: &'a [Rule<T>], function: &Function, module: &Module) -> Option<(usize, &'a T)> {
    let matching = rules.iter().enumerate().rfind(|(_, rule)| function.matches(&rule.pattern, module));
    matching.map(|(index, rule)| (index, &rule.value))
}

/// Whether a pattern matches any function of a module.
pub(crate) fn has_match(pattern: &Pattern, module: &Module) -> bool {
    !module.select(std::slice::from_ref(pattern), &[]).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_counting_samplers_take_a_counter() {
        let rule = |name: &str| Rule { pattern: "*".parse().unwrap(), value: name.parse().unwrap() };
        let spec = Spec { samplers: ["calls:a", "cpu", "calls:b"].map(rule).into(), ..Spec::default() };
        assert_eq!(spec.counter_of(0), FIRST_CALL_COUNTER);
        assert_eq!(spec.counter_of(2), FIRST_CALL_COUNTER + 1);
    }
}
