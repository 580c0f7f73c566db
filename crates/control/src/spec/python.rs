//! What the user asked of Python functions.

use slowcall_protocol::python::{MOST_NAMES, MOST_RULES};
use slowcall_symbols::Pattern;
use slowcall_template::{ObjectTemplate, Template};

use super::{Rule, Spec};

/// The Python functions to profile. With none, no interpreter is touched.
#[derive(Clone, Debug, Default)]
pub struct PythonSpec {
    pub(crate) functions: Vec<Pattern>,
    pub(crate) skip: Vec<Pattern>,
    pub(crate) describe: Vec<PythonRule>,
    pub(crate) by: Vec<PythonRule>,
}

#[derive(Clone, Debug)]
pub(crate) struct PythonRule {
    pub pattern: Pattern,
    pub template: ObjectTemplate,
    /// Its values are read when a call ends.
    pub after: bool,
}

impl PythonSpec {
    /// Whether it chooses nothing.
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }
}

impl Spec {
    /// Moves the `py:` patterns and their rules to [`Spec::python`]. Any other rule holds for Python functions too, if
    /// it can. The error says which option can't be followed.
    pub fn split_off_python(mut self) -> Result<Self, String> {
        let is_python = |pattern: &Pattern| pattern.python().is_some();
        if let Some(pattern) = self.auxiliary_patterns().find(|pattern| is_python(pattern)) {
            return Err(format!(
                "`{pattern}` can only be timed with -f: --idle, calls: and spans take native functions"
            ));
        }
        if let Some(Rule { pattern, .. }) = self.samplers.iter().find(|rule| is_python(&rule.pattern)) {
            return Err(format!("--sampler: `{pattern}` is ranked by wall time, as every Python function is"));
        }
        let describe = self.describe.iter().map(|rule| (&rule.pattern, &rule.value.template, rule.value.after));
        let mut python = PythonSpec {
            functions: self.functions.extract_if(.., |pattern| is_python(pattern)).collect(),
            skip: self.skip.clone(),
            describe: rules("--describe", describe)?,
            by: rules("--by", self.by.iter().map(|rule| (&rule.pattern, &rule.value, false)))?,
        };
        let holes = python.describe.iter().chain(&python.by).flat_map(|rule| &rule.template.holes);
        let names: usize = holes.map(|(_, hole)| 1 + hole.fields.len()).sum();
        if !python.is_empty() && (python.describe.len().max(python.by.len()) > MOST_RULES || names > MOST_NAMES) {
            return Err(format!("Python functions take at most {MOST_RULES} rules of a kind, and {MOST_NAMES} names"));
        }
        if !python.is_empty() {
            self.skip.retain(|pattern| !is_python(pattern));
            self.describe.retain(|rule| !is_python(&rule.pattern));
            self.by.retain(|rule| !is_python(&rule.pattern));
        }
        if !self.arguments {
            python.describe.clear();
            python.by.clear();
        }
        Ok(Self { python, ..self })
    }
}

fn rules<'a>(
    option: &str,
    given: impl Iterator<Item = (&'a Pattern, &'a Template, bool)>,
) -> Result<Vec<PythonRule>, String> {
    let mut rules = Vec::new();
    for (pattern, template, after) in given {
        match template.for_objects() {
            Ok(template) => rules.push(PythonRule { pattern: pattern.clone(), template, after }),
            Err(hole) if pattern.python().is_some() => {
                return Err(format!(
                    "{option}: {hole} means nothing for `{pattern}`; name a parameter or `ret`, as in {{request.path}}"
                ));
            }
            Err(_) => {}
        }
    }
    Ok(rules)
}
