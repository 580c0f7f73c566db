//! The options of the commands that record. A configuration file holds the same ones.

mod config;
pub mod quantity;
mod rules;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde::Deserialize;
use slowcall_control::{Recording, Spec, TextLimit};
use slowcall_protocol::recording_options;
use slowcall_record::{Region, Settings};

use crate::shell::failure::usage;
use crate::shell::output;

const LONGEST_TEXT: usize = 16 << 10;
const DEEPEST: usize = 8;

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    /// A function to profile: a glob on its name, such as 'Store::*' or 'malloc@libc'. Repeatable
    #[arg(short, long = "function", value_name = "PATTERN", help_heading = "What to profile")]
    pub functions: Vec<String>,
    /// Functions to leave out. Repeatable
    #[arg(long, value_name = "PATTERN", help_heading = "What to profile")]
    pub skip: Vec<String>,
    /// Also hook the functions that the chosen ones call directly, N levels down
    #[arg(long, value_name = "N", help_heading = "What to profile")]
    pub depth: Option<usize>,
    /// Also time libc's locks, I/O and sleeps inside the chosen functions
    #[arg(long, help_heading = "What to profile")]
    pub waits: bool,
    /// Functions whose time doesn't count against their callers, such as epoll_wait. Repeatable
    #[arg(long, value_name = "PATTERN", help_heading = "What to profile")]
    pub idle: Vec<String>,
    /// Ready-made options for a program: sqlite, redis or postgres
    #[arg(long, value_name = "NAME", help_heading = "What to profile")]
    #[serde(skip)]
    pub preset: Vec<String>,
    /// Read these options from a TOML file. The command line adds to its lists and overrides the rest
    #[arg(long, value_name = "FILE", help_heading = "What to profile")]
    #[serde(skip)]
    pub config: Vec<PathBuf>,

    /// Describe calls from their arguments, as in 'lookup: id={arg0:i64} key={arg1:str}'. Repeatable
    #[arg(long, value_name = "PATTERN: TEMPLATE", help_heading = "What to record")]
    pub describe: Vec<String>,
    /// The same, but read memory only when a worst call returns: nearly free, for data that outlives the call
    #[arg(long, value_name = "PATTERN: TEMPLATE", help_heading = "What to record")]
    pub describe_after: Vec<String>,
    /// Also group calls by a key, as in 'query: {arg0:str|digits}' or 'sort: {arg1:u64|pow2}'. Repeatable
    #[arg(long, value_name = "PATTERN: TEMPLATE", help_heading = "What to record")]
    pub by: Vec<String>,
    /// What "worst" means: wall (default), cycles, cpu, user, busy-cycles, page-faults, mallocs, malloc-bytes or
    /// calls:PATTERN. Repeatable
    #[arg(long, value_name = "[PATTERN: ]NAME", help_heading = "What to record")]
    pub sampler: Vec<String>,
    /// Worst calls kept per function [default: 5]
    #[arg(long, value_name = "N", help_heading = "What to record")]
    pub keep: Option<u32>,
    /// Cut strings at this many bytes [default: 256]
    #[arg(long, value_name = "BYTES", help_heading = "What to record")]
    pub max_string: Option<usize>,
    /// Keep nothing of a string after this word, such as 'password', in either case
    #[arg(long, value_name = "WORD", help_heading = "What to record")]
    pub cut_after: Option<String>,
    /// Record no argument values
    #[arg(long, help_heading = "What to record")]
    pub no_args: bool,
    /// Also photograph the active paths at this interval, such as 2ms
    #[arg(long, value_name = "TIME", help_heading = "What to record")]
    pub sample: Option<String>,

    /// Ignore the calls of the warm-up, such as the first 5s
    #[arg(long, value_name = "TIME", help_heading = "Long runs")]
    pub after: Option<String>,
    /// Also save the profile at this interval, such as 10s
    #[arg(long, value_name = "TIME", help_heading = "Long runs")]
    pub every: Option<String>,
    /// Let worst calls expire when they are older than this, such as 1m
    #[arg(long, value_name = "TIME", help_heading = "Long runs")]
    pub window: Option<String>,

    /// Serve OpenMetrics for Prometheus at this address. A bare port means loopback
    #[arg(long, value_name = "ADDRESS", help_heading = "Long runs")]
    pub metrics: Option<String>,
    /// Put the descriptions of worst calls, which hold argument values, in those metrics
    #[arg(long, help_heading = "Long runs")]
    pub metrics_args: bool,

    /// The most memory for the recording, such as 64M or 1G [default: 128M]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    pub memory: Option<String>,
    /// Make no system call in a hook, for programs under seccomp. Only data on the stack and globals are then read
    #[arg(long, help_heading = "Limits")]
    pub no_syscalls: bool,
    /// Also time calls from code without unwind information. A JIT that inspects its return address may crash
    #[arg(long, help_heading = "Limits")]
    pub any_caller: bool,

    #[arg(skip)]
    require: Vec<config::Require>,
}

/// The options, checked.
#[derive(Clone, Debug)]
pub struct Configuration {
    pub spec: Spec,
    pub settings: Settings,
    pub recording_options: u64,
    pub sample: Option<Duration>,
    pub after: Option<Duration>,
    pub every: Option<Duration>,
    pub window: Option<Duration>,
    pub metrics: Option<String>,
    pub metrics_args: bool,
}

impl Options {
    pub fn check(self) -> Result<Configuration> {
        let options = self.with_files()?;
        let spec = Spec {
            depth: within("--depth", options.depth.unwrap_or(0), 0, DEEPEST)?,
            text_limit: TextLimit {
                bytes: within(
                    "--max-string",
                    options.max_string.unwrap_or(Spec::default().text_limit.bytes),
                    1,
                    LONGEST_TEXT,
                )?,
                last_word: options.cut_after.as_deref().map(last_word).transpose()?,
            },
            ..rules::spec(&options)?
        };
        let mut settings = Settings::default();
        settings.keep = within("--keep", options.keep.unwrap_or(settings.keep), 1, Settings::MAX_KEEP)?;
        settings.note_words = settings.note_words.max(spec.text_limit.bytes as u32 * 2);
        if let Some(memory) = &options.memory {
            let bytes = quantity::size(memory).map_err(|error| usage(format!("--memory: {error}")))?;
            if !(u64::from(Settings::MIN_CAPACITY)..=Region::MAX_CAPACITY as u64).contains(&bytes) {
                return Err(usage(format!("--memory is {memory}; give from 1M to 2G")));
            }
            settings.capacity = bytes as u32;
        } else {
            settings.capacity = default_capacity();
        }
        Recording::check_capacity(settings.capacity)?;
        if let Some(rule) = spec.samplers.iter().find(|rule| options.no_syscalls && rule.value.needs_syscalls()) {
            return Err(usage(format!(
                "the {} sampler needs system calls; choose another, or drop --no-syscalls",
                rule.value
            )));
        }
        let time = |name: &str, text: &Option<String>| {
            text.as_deref().map(quantity::duration).transpose().map_err(|error| usage(format!("--{name}: {error}")))
        };
        let flag = |flag: u64, is_set: bool| if is_set { flag } else { 0 };
        Ok(Configuration {
            spec,
            settings,
            recording_options: recording_options::SUPERVISED
                | flag(recording_options::NO_SYSCALLS, options.no_syscalls)
                | flag(recording_options::NO_ARGUMENTS, options.no_args)
                | flag(recording_options::ANY_CALLER, options.any_caller),
            sample: time("sample", &options.sample)?,
            after: time("after", &options.after)?,
            every: time("every", &options.every)?,
            window: time("window", &options.window)?,
            metrics: options.metrics,
            metrics_args: options.metrics_args,
        })
    }
}

/// The recording is a file, so the limit on file size may allow less than usual.
fn default_capacity() -> u32 {
    let usual = Settings::default().capacity;
    let mut allowed = usual;
    while Recording::check_capacity(allowed).is_err() {
        if allowed / 2 < Settings::MIN_CAPACITY {
            return allowed;
        }
        allowed /= 2;
    }
    if allowed < usual {
        output::say(&format!("the limit on file size (`ulimit -f`) lowers --memory to {}M", allowed >> 20));
    }
    allowed
}

fn last_word(word: &str) -> Result<[u8; 8]> {
    within("the length of --cut-after", word.len(), 1, 8)?;
    Ok(std::array::from_fn(|index| word.as_bytes().get(index).map_or(0, u8::to_ascii_lowercase)))
}

fn within<T: PartialOrd + std::fmt::Display>(name: &str, value: T, least: T, most: T) -> Result<T> {
    if least <= value && value <= most {
        Ok(value)
    } else {
        Err(usage(format!("{name} is {value}; give from {least} to {most}")))
    }
}
