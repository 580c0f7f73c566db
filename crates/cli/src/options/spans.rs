//! Parses `--begin`, `--step` and `--end`.

use anyhow::Result;
use slowcall_control::MarkRule;
use slowcall_protocol::Passage;
use slowcall_template::{Template, split_rule};

use super::Options;
use crate::shell::failure::usage;

pub(super) fn marks(options: &Options) -> Result<Vec<MarkRule>> {
    let lists = [(Passage::Begin, &options.begin), (Passage::Step, &options.step), (Passage::End, &options.end)];
    let texts = lists.into_iter().flat_map(|(passage, texts)| texts.iter().map(move |text| (passage, text)));
    let parse = |(passage, text): (_, &String)| {
        mark(passage, text).map_err(|problem| usage(format!("{}: {problem}", option(passage))))
    };
    texts.map(parse).collect()
}

/// Fails unless every span has both a beginning and an end.
pub(super) fn check_pairs(marks: &[MarkRule]) -> Result<()> {
    for MarkRule { span, passage, .. } in marks {
        let is_missing = |wanted: &Passage| !marks.iter().any(|mark| mark.span == *span && mark.passage == *wanted);
        if let Some(missing) = [Passage::Begin, Passage::End].into_iter().find(is_missing).map(option) {
            let given = option(*passage);
            return Err(usage(format!(
                "the span {span:?} has a {given} but no {missing}; add {missing} '{span}: FUNCTION {{KEY}}'"
            )));
        }
    }
    Ok(())
}

fn option(passage: Passage) -> &'static str {
    match passage {
        Passage::Begin => "--begin",
        Passage::Step => "--step",
        Passage::End => "--end",
    }
}

fn mark(passage: Passage, text: &str) -> Result<MarkRule, String> {
    let lacks = |part| {
        format!("{text:?} lacks {part}; write SPAN: PATTERN {{KEY}}, as in 'request: start_request {{arg0:hex}}'")
    };
    let (span, rest, offset) = split_rule(text).map_err(|_| lacks("a span's name, a colon or a function"))?;
    if span.contains(['*', '?', '[', ']', '\\', '@', '/', '{']) || span.contains(char::is_control) {
        return Err(format!("the name {span:?} could not be used as a pattern; leave out *, ?, [, ], {{, \\, @ and /"));
    }
    // A function's name can have braces too, as in `run::{closure#0}`.
    let hole = rest.rfind('{').and_then(|start| Some(start..start + rest[start..].find('}')? + 1));
    let hole = hole.ok_or_else(|| lacks("a key"))?;
    let function = rest[..hole.start].trim();
    if function.is_empty() {
        return Err(lacks("a function"));
    }
    if function.contains(" {") {
        return Err(format!("{text:?} has more than one hole; a span is matched by one key"));
    }
    let key: Template = rest[hole.clone()]
        .parse()
        .map_err(|error: slowcall_template::TemplateError| error.within(text, offset + hole.start).to_string())?;
    if key.reads().iter().any(|read| read.transform.is_some()) {
        return Err(format!("{text:?} has a transform, which would give different spans one key; leave it out"));
    }
    Ok(MarkRule {
        span: span.to_owned(),
        passage,
        function: function.parse().map_err(|error| format!("{error}"))?,
        key,
        label: Some(rest[hole.end..].trim()).filter(|label| !label.is_empty()).map(str::to_owned),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_may_have_colons_and_braces() {
        let mark = mark(Passage::Begin, "job: pool::run::{closure#0} {[arg0+8]:u32} picking it up").unwrap();
        assert_eq!(mark.span, "job");
        assert_eq!(mark.function.to_string(), "pool::run::{closure#0}");
        assert_eq!(mark.label.as_deref(), Some("picking it up"));
    }
}
