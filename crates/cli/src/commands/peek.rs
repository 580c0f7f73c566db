//! `slowcall peek`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;
use slowcall_profile::units::counted;
use slowcall_profile::{Function, escape};
use slowcall_record::Settings;

use super::run;
use crate::attach::{Attached, Reach};
use crate::options::{Options, quantity};
use crate::session::{Session, TICK};
use crate::shell::output;

const MOST_TEMPLATES: usize = 10;
const MOST_EXAMPLES: usize = 3;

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
    let mut configuration = options.check()?;
    configuration.spec.explore = calls;
    (configuration.settings.keep, configuration.settings.note_words) =
        (Settings::MAX_KEEP, Settings::MAX_NOTE_WORDS / 2);
    let finished = if let Some(pid) = pid {
        let (attached, start) =
            (Attached::new(configuration, &Reach { pid, ..Reach::default() }, None)?, Instant::now());
        let has_seen_enough = |session: &Session| session.recording.recorder().header().paused.get() != 0;
        while attached.has_anything_to_record()
            && start.elapsed() < duration
            && !has_seen_enough(attached.session())
            && attached.wait(TICK)
        {}
        attached.finish()
    } else {
        let ended = run::profile(configuration, &command, None)?;
        // Where nothing was hooked, the error says it.
        if ended.was_outlived && ended.finished.check().is_ok() {
            output::say(run::OUTLIVED);
        }
        ended.finished
    };
    finished.check()?;
    let watched: Vec<_> = finished.profile.functions.iter().filter(|function| !function.worst.is_empty()).collect();
    if watched.is_empty() {
        bail!("no call was seen; give the program some work while slowcall watches");
    }
    let advice = watched.into_iter().map(advice).collect::<Vec<_>>().join("\n");
    // Standard output belongs to a program that slowcall started, as under `run`.
    match pid {
        Some(_) => output::print(advice)?,
        None => _ = std::io::Write::write_all(&mut std::io::stderr(), advice.as_bytes()),
    }
    Ok(0)
}

fn advice(function: &Function) -> String {
    let (mut texts, mut calls) = (BTreeMap::<&str, Vec<&str>>::new(), Vec::from_iter(&function.worst));
    calls.sort_by_key(|call| call.started);
    for (template, text) in
        calls.iter().flat_map(|call| call.description.lines()).filter_map(|line| line.split_once('\t'))
    {
        texts.entry(template).or_default().push(text);
    }
    let distinct = |texts: &[&str]| texts.iter().collect::<HashSet<_>>().len();
    let mut found: Vec<_> = texts.into_iter().collect();
    // What describes a call is there every time, differs from call to call, and is not far from an argument.
    found.sort_by_cached_key(|(template, texts)| {
        (
            texts.len() * 2 < calls.len(),
            Reverse(distinct(texts).ilog2()),
            Reverse(texts.len()),
            template.matches('[').count(),
            template.find("arg").map(|at| template.as_bytes()[at + 3]),
            template.len(),
        )
    });
    let mut seen = HashSet::new();
    found.retain(|(_, texts)| seen.insert(texts.clone()));
    found.truncate(MOST_TEMPLATES);

    let name = escape(&function.name);
    let Some(&(best, _)) = found.first() else {
        return format!("{name}: no text within three pointers of its arguments, in {} calls\n", calls.len());
    };
    let (width, mut text) = (
        found.iter().map(|(template, _)| template.len()).max().unwrap_or(0),
        format!("{name}: {} watched\n", counted(calls.len() as u64, "call")),
    );
    for (template, texts) in &found {
        let mut shown = HashSet::new();
        let examples: Vec<_> =
            texts.iter().rev().copied().filter(|text| shown.insert(*text)).take(MOST_EXAMPLES).collect();
        let _ =
            writeln!(text, "  {template:width$}  {:>9}  {}", counted(texts.len() as u64, "call"), examples.join(", "));
    }
    text + &format!("Try: --describe '{name}: {best}'\n")
}
