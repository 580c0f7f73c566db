//! The commands that work on saved profiles.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use slowcall_profile::{Budget, Format, Profile, RenderOptions, Sort, Weight};
use slowcall_symbols::Pattern;

use crate::shell::failure::usage;
use crate::shell::output;

/// Print a saved profile, or export it
#[derive(Args)]
#[command(after_help = "Examples:
  slowcall report --sort p99 --top 30
  slowcall report -f 'sqlite3_*' -o report.html
  slowcall report --format folded | flamegraph.pl > flame.svg")]
pub struct Report {
    /// The profile
    #[arg(default_value = "slowcall.json")]
    file: PathBuf,
    /// text, json, xml, folded, speedscope, pprof, trace, svg, html or openmetrics [default: by OUT's extension, or text]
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
    /// What gives a stack its width: samples or self [default: samples if there are any]
    #[arg(long, value_name = "FIGURE")]
    weight: Option<Weight>,
}

pub fn report(Report { file, format, output, functions, sort, top, weight }: Report) -> Result<u8> {
    let format = format.or_else(|| Format::of_path(output.as_ref()?)).unwrap_or_default();
    if format.is_binary() && output.is_none() && io::stdout().is_terminal() {
        return Err(usage(format!("{format} is binary; write it to a file with -o")));
    }
    if output.as_ref().is_some_and(|output| is_same_file(output, &file)) {
        return Err(usage("-o names the profile itself, which would be lost; choose another file"));
    }
    let mut profile = Profile::load(&file)?;
    if !functions.is_empty() {
        let matches = |pattern: &Pattern, function: &slowcall_profile::Function| {
            [&function.name].into_iter().chain(&function.aliases).any(|name| pattern.matches(name, &function.module))
        };
        if let Some(pattern) =
            functions.iter().find(|pattern| !profile.functions.iter().any(|function| matches(pattern, function)))
        {
            let names: Vec<_> = profile.functions.iter().take(8).map(|function| function.name.as_str()).collect();
            bail!("no function in {} matches `{pattern}`; it has such names as {}", file.display(), names.join(", "));
        }
        profile.retain_functions(|function| functions.iter().any(|pattern| matches(pattern, function)));
    }
    if format != Format::Text && (sort.is_some() || top.is_some()) {
        profile.sort_functions(sort.unwrap_or_default());
        let kept: std::collections::HashSet<_> = profile
            .functions
            .iter()
            .take(top.map_or(usize::MAX, |top| top as usize))
            .map(|function| function.id)
            .collect();
        profile.retain_functions(|function| kept.contains(&function.id));
    }
    let mut options = RenderOptions::default();
    if output.is_none() {
        options.text = output::text_options(io::stdout());
    }
    options.text.sort = sort.unwrap_or_default();
    options.text.top = top.map(|top| top as usize);
    options.weight = weight;
    let rendered = profile.render(format, &options)?;
    match output {
        Some(path) => slowcall_profile::write_whole(path, rendered)?,
        None => output::print(rendered)?,
    }
    Ok(0)
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}

/// Say what changed between two profiles, telling a real shift from noise
#[derive(Args)]
#[command(after_help = "Example:\n  slowcall diff main.json branch.json --format markdown")]
pub struct Diff {
    /// The earlier profile
    old: PathBuf,
    /// The later one
    new: PathBuf,
    /// How to print the changes
    #[arg(long, value_name = "NAME", default_value = "text", value_parser = ["text", "markdown", "json"])]
    format: String,
}

pub fn diff(Diff { old, new, format }: Diff) -> Result<u8> {
    let diff = Profile::load(old)?.diff(&Profile::load(new)?)?;
    output::print(match format.as_str() {
        "markdown" => diff.to_markdown(),
        "json" => diff.to_json(),
        _ => diff.to_string(),
    })?;
    Ok(0)
}

/// Combine the profiles of many runs or hosts
#[derive(Args)]
#[command(after_help = "Example:\n  slowcall merge web-*.json -o fleet.json")]
pub struct Merge {
    /// The profiles
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where to save the result. The extension picks the format
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn merge(Merge { files, output }: Merge) -> Result<u8> {
    slowcall_profile::check_writable(&output)?;
    // One at a time, so that memory does not grow with their number.
    let mut failure = None;
    let loaded = files.iter().map_while(|file| {
        Profile::load(file)
            .map(|profile| (file.display().to_string(), profile))
            .map_err(|error| failure = Some(error))
            .ok()
    });
    let merged = Profile::merge(loaded);
    failure.map_or(Ok(()), Err)?;
    merged?.export(&output)?;
    Ok(0)
}

/// Hold a profile to budgets, and exit with 1 if one is broken
#[derive(Args)]
#[command(after_help = "Examples:
  slowcall check slowcall.json --budget 'lookup: p99 < 2ms' --budget 'parse: calls <= 1000'
  slowcall check slowcall.json --budgets budgets.toml")]
pub struct Check {
    /// The profile
    #[arg(default_value = "slowcall.json")]
    file: PathBuf,
    /// A budget, such as 'lookup: p99 < 2ms'. Repeatable
    #[arg(long, value_name = "PATTERN: CONDITION", required_unless_present = "budgets")]
    budget: Vec<String>,
    /// A TOML file of budgets. Repeatable
    #[arg(long, value_name = "FILE")]
    budgets: Vec<PathBuf>,
}

pub fn check(Check { file, budget, budgets }: Check) -> Result<u8> {
    let mut all: Vec<Budget> = budget.iter().map(|text| text.parse()).collect::<Result<_, _>>().map_err(usage)?;
    for path in budgets {
        all.extend(Budget::load(path).map_err(usage)?);
    }
    let verdict = Profile::load(file)?.check(&all).map_err(usage)?;
    output::print(verdict.to_string())?;
    Ok((!verdict.passed()).into())
}
