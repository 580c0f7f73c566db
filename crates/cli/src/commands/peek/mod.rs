//! `slowcall peek`.

mod advice;
mod findings;

use std::ffi::OsString;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;
use slowcall_profile::quantity;
use slowcall_record::Settings;

use super::run;
use crate::attach::{Attached, Reach};
use crate::options::{Configuration, Inside, Options};
use crate::session::{Finished, TICK};
use crate::shell::output;

/// Watch a few calls, and print the templates that lead from their arguments to readable text
#[derive(Args)]
#[command(
    after_help = "Each watched call is slowed by up to a few milliseconds. The texts are printed, so mind secrets.

Examples:
  slowcall peek -f sqlite3_step -- sqlite3 shop.db 'select 1'
  slowcall peek -f call $(pidof redis-server)"
)]
pub struct Peek {
    /// The function to watch. Repeatable
    #[arg(short, long = "function", value_name = "PATTERN", required = true)]
    functions: Vec<String>,
    /// How many calls to watch
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=200))]
    calls: u32,
    /// The longest to wait for a running process's calls
    #[arg(long = "for", value_name = "TIME", default_value = "10s", value_parser = quantity::duration)]
    duration: Duration,
    /// A running process
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    pid: Option<u32>,
    /// Or a program to start, after `--`
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn peek(Peek { functions, calls, duration, pid, command }: Peek) -> Result<u8> {
    let mut options = Options::default();
    options.functions = functions;
    options.inside = Some(Inside::Off);
    let mut configuration = options.check()?;
    configuration.spec.explore = calls;
    configuration.settings.keep = Settings::MAX_KEEP;
    configuration.settings.note_words = Settings::MAX_NOTE_WORDS / 2;
    let finished = match pid {
        Some(pid) => watch_process(configuration, pid, duration)?,
        None => watch_command(configuration, &command)?,
    };
    finished.check()?;
    let watched = finished.profile.functions.iter().filter(|function| !function.worst.is_empty());
    let advice: Vec<_> = watched.map(advice::for_function).collect();
    if advice.is_empty() {
        bail!("no call was seen; give the program some work while slowcall watches");
    }
    let text = advice.join("\n");
    if pid.is_some() {
        output::print(text)?;
    } else {
        // Standard output belongs to a program that slowcall started, as under `run`.
        let _ = io::stderr().write_all(text.as_bytes());
    }
    Ok(0)
}

fn watch_process(configuration: Configuration, pid: u32, duration: Duration) -> Result<Finished> {
    let attached = Attached::new(configuration, &Reach { pid, ..Reach::default() }, None)?;
    let start = Instant::now();
    // The agent pauses the recording when it has seen enough calls.
    let has_seen_enough = || attached.session().recording.recorder().header().paused.get() != 0;
    while attached.has_anything_to_record() && start.elapsed() < duration && !has_seen_enough() {
        if !attached.wait(TICK) {
            break;
        }
    }
    Ok(attached.finish())
}

fn watch_command(configuration: Configuration, command: &[OsString]) -> Result<Finished> {
    let ended = run::profile(configuration, command, None)?;
    // Where nothing was hooked, the error mentions the children.
    if ended.was_outlived && ended.finished.check().is_ok() {
        output::say(run::OUTLIVED);
    }
    Ok(ended.finished)
}
