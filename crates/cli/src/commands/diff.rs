//! `slowcall diff`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use slowcall_profile::Profile;

use crate::shell::output;

/// Say what changed between two profiles, telling a real shift from noise
#[derive(Args)]
#[command(after_help = "Example:\n  slowcall diff main.json branch.json --format markdown")]
pub struct Diff {
    /// The earlier profile
    old: PathBuf,
    /// The later one
    new: PathBuf,
    /// How to print the changes
    #[arg(long, value_name = "NAME", default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

pub fn diff(Diff { old, new, format }: Diff) -> Result<u8> {
    let diff = Profile::load(old)?.diff(&Profile::load(new)?)?;
    output::print(match format {
        Format::Markdown => diff.to_markdown(),
        Format::Json => diff.to_json(),
        Format::Text => diff.to_string(),
    })?;
    Ok(0)
}
