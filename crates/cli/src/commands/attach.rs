//! `slowcall attach`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use slowcall_profile::quantity;

use crate::attach::{Attached, Reach};
use crate::options::Options;
use crate::session::TICK;
use crate::shell::output;

/// Profile a running process, then restore its code
#[derive(Args)]
#[command(after_help = "It runs until Ctrl-C, unless --for says otherwise.

Examples:
  slowcall attach --for 30s 4242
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
    duration: Option<Duration>,
    #[command(flatten)]
    options: Options,
}

pub fn attach(Attach { reach, output, duration, options }: Attach) -> Result<u8> {
    let attached = Attached::new(options.check()?, &reach, Some(output))?;
    if attached.has_anything_to_record() {
        let hint = if duration.is_some() { "" } else { "; Ctrl-C ends it" };
        output::say(&format!("profiling process {}{hint}", reach.pid));
        attached.session().warn_of_unmatched();
        wait(&attached, duration.unwrap_or(Duration::MAX));
    }
    attached.finish().deliver()?;
    Ok(0)
}

/// Waits until the time is up, a signal asks to stop, or the process ends.
fn wait(attached: &Attached, duration: Duration) {
    let start = Instant::now();
    while let Some(left) = duration.checked_sub(start.elapsed()) {
        if !attached.wait(left.min(TICK)) {
            break;
        }
    }
}
