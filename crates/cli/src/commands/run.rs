//! `slowcall run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use slowcall_control::HeadStart;

use crate::options::{Configuration, Options};
use crate::session::{Finished, Session, TICK, Target};
use crate::shell::log;
use crate::supervisor::{Child, Executable, Supervisor};

/// Time for a wrapper such as `env` or a script to start the real program, before a name counts as unmatched.
const START_UP: Duration = Duration::from_millis(200);

pub const OUTLIVED: &str = "Some of the program's children outlived it, so their later calls are missing. Keep a \
                            server in the foreground, or use `slowcall attach`.";

/// Start a program and profile it, with its children
#[derive(Args)]
#[command(after_help = "The report goes to standard error when the program ends, and slowcall exits with its status.

Examples:
  slowcall run -- ./server
  slowcall run -f 'Store::*' -- ./server
  slowcall run -f lookup --describe 'lookup: id={arg0:i64} key={arg1:str}' -- ./server
  slowcall run -f handle --depth 2 --waits -- ./server")]
pub struct Run {
    /// Where to save the profile. The extension picks the format
    #[arg(short, long, value_name = "FILE", default_value = "slowcall.json")]
    output: PathBuf,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

pub fn run(Run { output, command, options }: Run) -> Result<u8> {
    let ended = profile(options.check()?, &command, Some(output))?;
    ended.finished.deliver()?;
    Ok(ended.status)
}

/// A run whose program has ended.
pub struct Ended {
    pub finished: Finished,
    /// The program's exit status, as a shell gives it.
    pub status: u8,
    pub was_outlived: bool,
}

/// Runs a command to its end with the agent in it. No other thread may be running yet.
pub fn profile(configuration: Configuration, command: &[OsString], output: Option<PathBuf>) -> Result<Ended> {
    let executable = Executable::find(command)?;
    executable.check_requirements(&configuration.spec)?;
    let words = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let session = Session::new(configuration, words, output)?;
    let supervisor = Supervisor::for_launch()?;
    let starting = executable.launch(&supervisor)?;
    let head_start = HeadStart::open(executable.program());
    // The agent gives up on a silent supervisor, and a debug file may be slow to open.
    let supervisor = supervisor.serve(&session)?;
    let head_start = head_start.read(session.hooker.spec());
    let child = starting.wait_for_exec()?;
    session.start_threads()?;
    head_start.scan();

    let status = wait(&child, &session, &supervisor)?;
    log::step(format_args!("the program ended with status {status}"));
    let was_outlived = !session.wait_for_children();
    let mut finished = session.finish(None, |_| {});
    finished.profile.exit_status = Some(status.into());
    finished.advise(&Target::Run);
    if was_outlived {
        finished.profile.notes.push(OUTLIVED.into());
    }
    Ok(Ended { finished, status, was_outlived })
}

/// Keeps the session going until the program ends, and gives the program's status.
fn wait(child: &Child, session: &Session, supervisor: &Supervisor) -> Result<u8> {
    let start = Instant::now();
    let mut has_warned = false;
    loop {
        if let Some(status) = child.wait(TICK)? {
            return Ok(status);
        }
        session.tick();
        if !has_warned && start.elapsed() >= START_UP && supervisor.is_settled() {
            session.warn_of_unmatched();
            has_warned = true;
        }
    }
}
