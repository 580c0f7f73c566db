//! Writing to the terminal and to files.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use slowcall_profile::{escape, text};

/// Prints a message on standard error. Nothing in it can act on the terminal.
pub fn say(message: &str) {
    let lines: Vec<_> = message.lines().map(escape).collect();
    let _ = writeln!(io::stderr(), "slowcall: {}", lines.join("\n"));
}

/// Does some work, and says what it is if it takes long enough for someone at a terminal to wonder.
pub fn while_saying<T>(what: &str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (done, waiting) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            if waiting.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
                say(&format!("{what}..."));
            }
        });
        let _done = done;
        work()
    })
}

/// Writes to standard output. A reader that has had enough is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout().lock();
    unless_reader_left(out.write_all(bytes.as_ref()).and_then(|()| out.flush())).context("cannot write the output")
}

/// The result of a write, with a broken pipe taken as success.
pub fn unless_reader_left(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// How a suggested `slowcall report` must name a profile's file. It need not name the default.
pub fn file_to_name(path: &Path) -> String {
    if path == Path::new("slowcall.json") { String::new() } else { path.display().to_string() }
}

/// The layout of text for a stream.
pub fn text_options(stream: impl AsFd + IsTerminal) -> text::Options {
    let mut options = text::Options::default();
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    options.color = stream.is_terminal() && !is_plain;
    options.width = terminal_size::terminal_size_of(stream).map(|(width, _)| width.0.into());
    options
}
