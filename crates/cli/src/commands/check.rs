//! `slowcall check`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use slowcall_profile::{Budget, Profile};

use crate::shell::failure::usage;
use crate::shell::output;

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
    Ok(if verdict.passed() { 0 } else { 1 })
}
