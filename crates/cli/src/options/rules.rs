//! Parses the options that hold patterns and templates.

use anyhow::Result;
use slowcall_control::{Describe, Requirement, Rule, SamplerChoice, Spec};
use slowcall_symbols::Pattern;
use slowcall_template::{Template, split_rule};

use super::Options;
use crate::shell::failure::usage;

pub(super) fn spec(options: &Options) -> Result<Spec> {
    let describe = |option, texts, after| -> Result<Vec<_>> {
        let describe = |Rule { pattern, value }| Rule { pattern, value: Describe { template: value, after } };
        Ok(templates(option, texts)?.into_iter().map(describe).collect())
    };
    let samplers: Vec<_> = options.sampler.iter().map(|text| sampler(text)).collect::<Result<_>>()?;
    if samplers.iter().filter(|rule| !rule.value.counted().is_empty()).count() > Spec::MOST_COUNTING_SAMPLERS {
        return Err(usage(format!("there can be at most {} calls: samplers", Spec::MOST_COUNTING_SAMPLERS)));
    }
    let requirement = |require: &super::config::Require| {
        let function = pattern("require", &require.function)?;
        Ok(Requirement { function, any_text: require.any_text.clone(), message: require.message.clone() })
    };
    Ok(Spec {
        functions: patterns("-f", &options.functions)?,
        skip: patterns("--skip", &options.skip)?,
        idle: patterns("--idle", &options.idle)?,
        describe: [
            describe("--describe-after", &options.describe_after, true)?,
            describe("--describe", &options.describe, false)?,
        ]
        .concat(),
        by: templates("--by", &options.by)?,
        samplers,
        requirements: options.require.iter().map(requirement).collect::<Result<_>>()?,
        waits: options.waits,
        any_caller: options.any_caller,
        arguments: !options.no_args,
        ..Spec::default()
    })
}

fn pattern(option: &str, text: &str) -> Result<Pattern> {
    text.parse().map_err(|error| usage(format!("{option}: {error}")))
}

fn patterns(option: &str, texts: &[String]) -> Result<Vec<Pattern>> {
    texts.iter().map(|text| pattern(option, text)).collect()
}

fn templates(option: &str, texts: &[String]) -> Result<Vec<Rule<Template>>> {
    let rule = |text: &String| {
        let (name, template, offset) = split_rule(text).map_err(|error| usage(format!("{option}: {error}")))?;
        let value =
            template.parse::<Template>().map_err(|error| usage(format!("{option}: {}", error.within(text, offset))))?;
        Ok(Rule { pattern: pattern(option, name)?, value })
    };
    texts.iter().map(rule).collect()
}

fn sampler(text: &str) -> Result<Rule<SamplerChoice>> {
    // The colon of `calls:PATTERN` has no space after it.
    let (name, choice) = match (text.trim().parse::<SamplerChoice>(), split_rule(text)) {
        (Ok(choice), _) => ("*", Ok(choice)),
        (Err(_), Ok((name, choice, _))) => (name, choice.parse()),
        (Err(error), Err(_)) => ("*", Err(error)),
    };
    Ok(Rule {
        pattern: pattern("--sampler", name)?,
        value: choice.map_err(|error| usage(format!("--sampler: {error}")))?,
    })
}
