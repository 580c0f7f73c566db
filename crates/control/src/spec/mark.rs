//! The functions at which spans begin, pass steps and end.

use slowcall_protocol::Passage;
use slowcall_symbols::Pattern;
use slowcall_template::Template;

use super::Rule;

/// Gives the functions that a pattern matches a part in a span.
#[derive(Clone, Debug)]
pub struct MarkRule {
    /// The span's name.
    pub span: String,
    /// What their calls do to it.
    pub passage: Passage,
    /// The functions.
    pub function: Pattern,
    /// One hole, which tells the open spans of that name apart.
    pub key: Template,
    /// What reports call this step, rather than by its function's name.
    pub label: Option<String>,
}

impl MarkRule {
    /// Whether a pattern is `SPAN/STEP` for this step.
    fn is_named_by(&self, pattern: &Pattern) -> bool {
        let step = self.label.clone().unwrap_or_else(|| self.function.to_string());
        pattern.to_string() == format!("{}/{step}", self.span)
    }

    /// The index and the setting of the rule that holds for its span, if that is to be read here. A rule that names no
    /// step is read at the `usual` passage for its setting.
    pub(crate) fn rule_among<'a, T>(
        &self,
        rules: &'a [Rule<T>],
        marks: &[Self],
        usual: impl Fn(&T) -> Passage,
    ) -> Option<(usize, &'a T)> {
        let names_step = |pattern| marks.iter().any(|mark| mark.span == self.span && mark.is_named_by(pattern));
        let holds = |pattern: &'a Pattern| names_step(pattern) || pattern.matches(&self.span, "");
        let (index, Rule { pattern, value }) = rules.iter().enumerate().rfind(|(_, rule)| holds(&rule.pattern))?;
        let is_here = if names_step(pattern) { self.is_named_by(pattern) } else { usual(value) == self.passage };
        is_here.then_some((index, value))
    }
}
