//! The options of the commands that record. A configuration file holds the same ones.

mod configuration;
mod files;
mod rules;
mod spans;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::Deserialize;

pub use self::configuration::Configuration;

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    /// A function to profile: a glob on its name, such as 'Store::*', 'malloc@libc' or 'py:Cart.pay'. Repeatable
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
    /// Time each thread's stretches of work between idle waits. This is the default when nothing else is chosen
    #[arg(long, help_heading = "What to profile")]
    pub stalls: bool,
    /// Begin a span at a function, as in 'request: start_request {arg0:hex}'. The key may be `ret`. Repeatable
    #[arg(long, value_name = "SPAN: PATTERN {KEY}", help_heading = "What to profile")]
    pub begin: Vec<String>,
    /// A function that a span passes on its way, so that reports can say where its time lay. Repeatable
    #[arg(long, value_name = "SPAN: PATTERN {KEY}", help_heading = "What to profile")]
    pub step: Vec<String>,
    /// End the span that has the same key, on any thread. Repeatable
    #[arg(long, value_name = "SPAN: PATTERN {KEY}", help_heading = "What to profile")]
    pub end: Vec<String>,
    /// Ready-made options for a program: sqlite, redis, postgres or nginx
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
    /// Don't save the source lines around each cause
    #[arg(long, help_heading = "What to record")]
    pub no_source: bool,
    /// Also photograph the active paths at this interval, such as 2ms
    #[arg(long, value_name = "TIME", help_heading = "What to record")]
    pub sample: Option<String>,

    /// Sample inside calls that have run this long, such as 5ms [default: by each function's median]
    #[arg(long, value_name = "TIME", help_heading = "Inside late calls")]
    pub late: Option<String>,
    /// How to sample them [default: auto]
    #[arg(long, value_name = "HOW", help_heading = "Inside late calls")]
    pub inside: Option<Inside>,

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

    /// The `--children` of `attach` and `top`. `run` has no such option, since it follows children anyway.
    #[arg(skip)]
    children: bool,
    #[arg(skip)]
    require: Vec<files::Require>,
}

/// How the threads of late calls are sampled.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Inside {
    /// Never stop a thread. Running ones need perf events
    #[default]
    Auto,
    /// Stop running threads, for where perf events are forbidden. A program can notice: a read or write may come back
    /// short or with EINTR, a timeout may start over, and a debugger can't attach at that moment. An ignored signal
    /// may end another thread's wait with EINTR, and a program that is executed just then may lose its setuid rights
    Ptrace,
    /// Take no samples, and count no causes
    Off,
}
