//! Parses the options that hold patterns and templates.

use anyhow::Result;
use slowcall_control::{Describe, Requirement, Rule, SamplerChoice, Spec};
use slowcall_symbols::Pattern;
use slowcall_template::{Template, split_rule};

use super::Options;
use super::files::Require;
use crate::shell::failure::usage;

pub(super) fn spec(options: &Options) -> Result<Spec> {
    Ok(Spec {
        samplers: samplers(&options.sampler)?,
        functions: patterns("-f", &options.functions)?,
        skip: patterns("--skip", &options.skip)?,
        idle: patterns("--idle", &options.idle)?,
        marks: super::spans::marks(options)?,
        describe: descriptions(options)?,
        by: templates("--by", &options.by)?,
        requirements: options.require.iter().map(requirement).collect::<Result<_>>()?,
        waits: options.waits,
        any_caller: options.any_caller,
        arguments: !options.no_args,
        ..Spec::default()
    })
}

fn descriptions(options: &Options) -> Result<Vec<Rule<Describe>>> {
    let mut rules = Vec::new();
    for Rule { pattern, value: template } in templates("--describe-after", &options.describe_after)? {
        rules.push(Rule { pattern, value: Describe { template, after: true } });
    }
    for Rule { pattern, value: template } in templates("--describe", &options.describe)? {
        rules.push(Rule { pattern, value: Describe { template, after: false } });
    }
    Ok(rules)
}

fn requirement(require: &Require) -> Result<Requirement> {
    let function = pattern("require", &require.function)?;
    Ok(Requirement { function, any_text: require.any_text.clone(), message: require.message.clone() })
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

fn samplers(texts: &[String]) -> Result<Vec<Rule<SamplerChoice>>> {
    let rules: Vec<_> = texts.iter().map(|text| sampler(text)).collect::<Result<_>>()?;
    let counting = rules.iter().filter(|rule| !rule.value.counted().is_empty());
    if counting.count() > Spec::MOST_COUNTING_SAMPLERS {
        return Err(usage(format!("there can be at most {} calls: samplers", Spec::MOST_COUNTING_SAMPLERS)));
    }
    Ok(rules)
}

fn sampler(text: &str) -> Result<Rule<SamplerChoice>> {
    // The whole text is tried first, since `calls:PATTERN` has a colon of its own.
    let is_bare = text.trim().parse::<SamplerChoice>().is_ok();
    let (name, choice) = match split_rule(text) {
        Ok((name, choice, _)) if !is_bare => (name, choice),
        _ => ("*", text.trim()),
    };
    let pattern = pattern("--sampler", name)?;
    let value = choice.parse().map_err(|error| usage(format!("--sampler: {error}")))?;
    Ok(Rule { pattern, value })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(text: &str) -> [String; 2] {
        let rule = sampler(text).unwrap();
        [rule.pattern.to_string(), rule.value.to_string()]
    }

    #[test]
    fn a_bare_sampler_is_for_every_function() {
        assert_eq!(parts("calls:touch"), ["*", "calls:touch"]);
    }

    #[test]
    fn a_pattern_may_come_before_a_sampler() {
        assert_eq!(parts("Store::get: calls:touch"), ["Store::get", "calls:touch"]);
    }

    #[test]
    fn too_many_counting_samplers_are_refused() {
        let texts = vec!["calls:touch".to_owned(); Spec::MOST_COUNTING_SAMPLERS + 1];
        assert!(samplers(&texts).is_err());
    }
}
