//! Splits `PATTERN: TEMPLATE`.

use crate::TemplateError;

const HELP: &str = "Write PATTERN: TEMPLATE, as in 'lookup: id={arg0:i64}'.";

/// Splits a rule into its pattern, its template, and the template's byte offset in the rule. Both parts are trimmed.
///
/// The split is at the first colon that is neither half of a `::` nor inside braces or brackets, nor that of `py:`.
pub fn split_rule(rule: &str) -> Result<(&str, &str, usize), TemplateError> {
    let Some(colon) = python_separator(rule).or_else(|| separator(rule)) else {
        let hole = rule.find('{').unwrap_or(rule.len());
        return Err(TemplateError::new(rule, hole, "expected a pattern and a colon before the template", HELP));
    };
    let (pattern, rest) = (rule[..colon].trim(), rule[colon + 1..].trim_start());
    if pattern.is_empty() {
        return Err(TemplateError::new(rule, colon, "expected a pattern before the colon", HELP));
    }
    if rest.is_empty() {
        return Err(TemplateError::new(rule, rule.len(), "expected a template after the colon", HELP));
    }
    Ok((pattern, rest.trim_end(), rule.len() - rest.len()))
}

fn python_separator(rule: &str) -> Option<usize> {
    let rest = rule.trim_start().strip_prefix("py:").filter(|rest| !rest.starts_with([':', ' ', '{']))?;
    Some(rule.len() - rest.len() + separator(rest)?)
}

fn separator(rule: &str) -> Option<usize> {
    let mut depth = 0usize;
    let mut bytes = rule.bytes().enumerate().peekable();
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b':' if bytes.next_if(|&(_, next)| next == b':').is_none() && depth == 0 => return Some(offset),
            _ => {}
        }
    }
    None
}
