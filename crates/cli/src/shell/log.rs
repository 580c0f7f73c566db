//! The log of slowcall's steps that `SLOWCALL_LOG` asks for, to go with a bug report.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Context, Result};
use slowcall_profile::escape;

static LOG: OnceLock<Log> = OnceLock::new();

struct Log {
    /// Standard error is used without one.
    file: Option<File>,
    started: Instant,
}

#[derive(Debug, PartialEq)]
enum Destination<'a> {
    Nowhere,
    StandardError,
    File(&'a Path),
}

impl<'a> Destination<'a> {
    fn of(setting: &'a OsStr) -> Self {
        match setting.to_str() {
            Some("" | "0") => Self::Nowhere,
            Some("1") => Self::StandardError,
            _ => Self::File(Path::new(setting)),
        }
    }
}

/// Opens the log, if the environment asks for one.
pub fn start() -> Result<()> {
    let setting = std::env::var_os("SLOWCALL_LOG").unwrap_or_default();
    let file = match Destination::of(&setting) {
        Destination::Nowhere => return Ok(()),
        Destination::StandardError => None,
        Destination::File(path) => Some(open(path)?),
    };
    LOG.get_or_init(|| Log { file, started: Instant::now() });
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    step(format_args!("version {} on Linux {}", env!("CARGO_PKG_VERSION"), kernel.trim()));
    Ok(())
}

fn open(path: &Path) -> Result<File> {
    let opened = File::options().append(true).create(true).mode(0o600).open(path);
    opened.with_context(|| format!("cannot open the log {path:?}, so set SLOWCALL_LOG to another file, or to 1"))
}

/// Whether steps are logged, for a caller that would have to work to describe one.
pub fn is_on() -> bool {
    LOG.get().is_some()
}

/// Logs one step. The message is formatted only if the log is on.
pub fn step(message: fmt::Arguments) {
    let Some(log) = LOG.get() else { return };
    let seconds = log.started.elapsed().as_secs_f64();
    let line = format!("slowcall[{}] {seconds:.3} {}\n", std::process::id(), escape(&message.to_string()));
    // A single write keeps the line whole among those of other threads and processes.
    let _ = match log.file.as_ref() {
        Some(mut file) => file.write_all(line.as_bytes()),
        None => io::stderr().write_all(line.as_bytes()),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_setting_or_zero_is_off() {
        assert_eq!(Destination::of("".as_ref()), Destination::Nowhere);
        assert_eq!(Destination::of("0".as_ref()), Destination::Nowhere);
    }

    #[test]
    fn one_is_standard_error() {
        assert_eq!(Destination::of("1".as_ref()), Destination::StandardError);
    }

    #[test]
    fn anything_else_is_a_file() {
        assert_eq!(Destination::of("./1".as_ref()), Destination::File(Path::new("./1")));
    }
}
