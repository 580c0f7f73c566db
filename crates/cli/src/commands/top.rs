//! `slowcall top`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use crate::attach::{Attached, Reach};
use crate::options::Options;
use crate::shell::failure::usage;

/// Watch a running process live: what is slow, why, and the calls in flight
#[derive(Args)]
#[command(after_help = "Example:\n  slowcall top --preset postgres --children 4242")]
pub struct Top {
    #[command(flatten)]
    reach: Reach,
    /// Where `w` saves the profile. If it is given, the profile is saved at the end too [default: slowcall.json]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub fn top(Top { reach, output, options }: Top) -> Result<u8> {
    if !std::io::stdout().is_terminal() {
        return Err(usage("top needs a terminal; use `slowcall attach` in a script"));
    }
    let attached = Attached::new(options.check()?, &reach, output.clone())?;
    if attached.has_anything_to_record() {
        crate::top::show(&attached, output.as_deref().unwrap_or(Path::new("slowcall.json")))?;
    }
    attached.finish().deliver()?;
    Ok(0)
}
