//! `slowcall attach` and `slowcall top`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;

use crate::attach::{Attached, Reach};
use crate::options::{Options, quantity};
use crate::session::TICK;
use crate::shell::failure::usage;
use crate::shell::output;

/// Profile a running process, then restore its code
#[derive(Args)]
#[command(after_help = "It runs until Ctrl-C, unless --for says otherwise.

Examples:
  slowcall attach --preset redis --for 30s $(pidof redis-server)
  slowcall attach -f 'Store::*' --every 10s --window 1h --metrics 9464 4242")]
pub struct Attach {
    #[command(flatten)]
    reach: Reach,
    /// Where to save the profile. The extension picks the format
    #[arg(short, long, value_name = "FILE", default_value = "slowcall.json")]
    output: PathBuf,
    /// Stop after this long, such as 10s
    #[arg(long = "for", value_name = "TIME", value_parser = quantity::duration)]
    duration: Option<std::time::Duration>,
    #[command(flatten)]
    options: Options,
}

pub fn attach(Attach { reach, output, duration, options }: Attach) -> Result<u8> {
    let (attached, start) = (Attached::new(options.check()?, &reach, Some(output))?, Instant::now());
    if attached.has_anything_to_record() {
        output::say(&format!(
            "profiling process {}{}",
            reach.pid,
            if duration.is_some() { "" } else { "; Ctrl-C ends it" }
        ));
        while let Some(left) = duration.map_or(Some(TICK), |duration| duration.checked_sub(start.elapsed()))
            && attached.wait(left.min(TICK))
        {}
    }
    attached.finish().deliver().map(|()| 0)
}

/// Watch a running process live: rates, worst calls, and calls in flight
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
        crate::top::show(&attached, &output.unwrap_or_else(|| "slowcall.json".into()))?;
    }
    attached.finish().deliver().map(|()| 0)
}
