//! `slowcall report`.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::Args;
use slowcall_profile::{Format, Function, NoSuchCall, Profile, RenderOptions, Sort, Weight, WorstCall, escape};
use slowcall_symbols::Pattern;

use super::source_root::SourceRoot;
use crate::shell::failure::usage;
use crate::shell::output;

/// How many of a profile's names are shown for a pattern that matches none.
const MOST_NAMES: usize = 8;

/// Print a saved profile, or export it
#[derive(Args)]
#[command(after_help = "Examples:
  slowcall report --sort p99 --top 30
  slowcall report --call handle:2
  slowcall report --weight inside -o late.svg
  slowcall report -f 'sqlite3_*' -o report.html
  slowcall report --format folded | flamegraph.pl > flame.svg")]
pub struct Report {
    /// The profile
    #[arg(default_value = "slowcall.json")]
    file: PathBuf,
    /// text, json, xml, folded, speedscope, pprof, trace, svg, html or openmetrics [default: by OUT's extension, or
    /// text]
    #[arg(long, value_name = "NAME")]
    format: Option<Format>,
    /// Write to this file rather than to standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Show only these functions. Repeatable
    #[arg(short, long = "function", value_name = "PATTERN")]
    functions: Vec<Pattern>,
    /// Rank functions by max (default), p99, total, self or calls
    #[arg(long, value_name = "FIGURE")]
    sort: Option<Sort>,
    /// Show this many functions
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Show one call alone: that function's Nth worst [default: 1], or with cN the costliest of its Nth cause
    #[arg(long, value_name = "FUNCTION:N", conflicts_with_all = ["sort", "top"])]
    call: Option<String>,
    /// What gives a stack its width: samples, self, or inside for the stacks of the late calls alone [default: the first
    /// of those that the profile has]
    #[arg(long, value_name = "FIGURE")]
    weight: Option<Weight>,
    /// Read source lines that the profile lacks from this folder, and from nowhere else
    #[arg(long, value_name = "DIR")]
    source_root: Option<PathBuf>,
}

pub fn report(Report { file, format, output, functions, sort, top, call, weight, source_root }: Report) -> Result<u8> {
    let format = format.or_else(|| Format::of_path(output.as_ref()?)).unwrap_or_default();
    if format.is_binary() && output.is_none() && io::stdout().is_terminal() {
        return Err(usage(format!("{format} is binary; write it to a file with -o")));
    }
    if output.as_ref().is_some_and(|output| is_same_file(output, &file)) {
        return Err(usage("-o names the profile itself, which would be lost; choose another file"));
    }
    let mut profile = Profile::load(&file)?;
    if !functions.is_empty() {
        keep_matching(&mut profile, &functions, &file)?;
    }
    let top = top.map(|top| top as usize);
    // The text report sorts and cuts its own table.
    if format != Format::Text && (sort.is_some() || top.is_some()) {
        keep_first(&mut profile, sort.unwrap_or_default(), top.unwrap_or(usize::MAX));
    }
    if let Some(folder) = source_root {
        SourceRoot::open(&folder)?.supply(&mut profile);
    }
    let mut options = RenderOptions::default();
    if output.is_none() {
        options.text = output::text_options(io::stdout());
    }
    options.text.sort = sort.unwrap_or_default();
    options.text.top = top;
    options.weight = weight;
    options.text.file = output::file_to_name(&file);
    let rendered = match call {
        Some(name) => {
            let (function, call) = find_call(&profile, &name, &file)?;
            slowcall_profile::render_call(&profile, function, call, format, &options)
        }
        None => profile.render(format, &options)?,
    };
    match output {
        Some(path) => slowcall_profile::write_whole(path, rendered)?,
        None => output::print(rendered)?,
    }
    Ok(0)
}

/// An unknown function gets near names, or else the first names that there are.
fn find_call<'a>(profile: &'a Profile, name: &str, file: &Path) -> Result<(&'a Function, &'a WorstCall)> {
    slowcall_profile::find_call(profile, name).map_err(|error| {
        let NoSuchCall::Function(asked) = &error else { return error.into() };
        let with_calls = profile.functions.iter().filter(|function| !function.worst.is_empty());
        let names = with_calls.map(|function| function.name.as_str());
        let near = asked.parse::<Pattern>().map(|asked| asked.nearest_names(names.clone(), MOST_NAMES));
        let advice = match (near.unwrap_or_default(), Vec::from_iter(names.take(MOST_NAMES))) {
            (near, _) if !near.is_empty() => format!("did you mean {}?", near.join(", ")),
            (_, first) if !first.is_empty() => format!("it has such names as {}", first.join(", ")),
            _ => "it has no worst calls at all".to_owned(),
        };
        anyhow!("{error} in {}; {}", file.display(), escape(&advice))
    })
}

/// Drops the functions that no pattern matches. A pattern that matches no function is an error.
fn keep_matching(profile: &mut Profile, patterns: &[Pattern], file: &Path) -> Result<()> {
    for pattern in patterns {
        if !profile.functions.iter().any(|function| matches(pattern, function)) {
            let names: Vec<_> = profile.functions.iter().take(MOST_NAMES).map(|function| &*function.name).collect();
            bail!("no function in {} matches `{pattern}`; it has such names as {}", file.display(), names.join(", "));
        }
    }
    profile.retain_functions(|function| patterns.iter().any(|pattern| matches(pattern, function)));
    Ok(())
}

fn matches(pattern: &Pattern, function: &Function) -> bool {
    [&function.name].into_iter().chain(&function.aliases).any(|name| pattern.matches(name, &function.module))
}

fn keep_first(profile: &mut Profile, sort: Sort, count: usize) {
    profile.sort_functions(sort);
    let kept: HashSet<_> = profile.functions.iter().take(count).map(|function| function.id).collect();
    profile.retain_functions(|function| kept.contains(&function.id));
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile() -> Profile {
        let json = r#"{"format": 1, "functions": [
            {"id": 0, "name": "read", "aliases": ["__read"], "calls": 1},
            {"id": 1, "name": "write", "calls": 2}]}"#;
        Profile::from_json(json).unwrap()
    }

    fn names(profile: &Profile) -> Vec<&str> {
        profile.functions.iter().map(|function| function.name.as_str()).collect()
    }

    #[test]
    fn a_function_is_found_by_an_alias() {
        let mut profile = profile();
        keep_matching(&mut profile, &["__read".parse().unwrap()], Path::new("p.json")).unwrap();
        assert_eq!(names(&profile), ["read"]);
    }

    #[test]
    fn a_pattern_that_matches_nothing_is_shown_what_there_is() {
        let error = keep_matching(&mut profile(), &["open".parse().unwrap()], Path::new("p.json")).unwrap_err();
        assert_eq!(error.to_string(), "no function in p.json matches `open`; it has such names as read, write");
    }

    #[test]
    fn a_call_of_an_unknown_function_is_given_near_names() {
        let mut profile = profile();
        profile.functions.iter_mut().for_each(|function| function.worst.push(WorstCall::default()));
        let error = find_call(&profile, "wirte:1", Path::new("p.json")).unwrap_err();
        assert_eq!(error.to_string(), "no function is named `wirte` in p.json; did you mean write?");
    }

    #[test]
    fn functions_are_sorted_before_they_are_cut() {
        let mut profile = profile();
        keep_first(&mut profile, "calls".parse().unwrap(), 1);
        assert_eq!(names(&profile), ["write"]);
    }
}
