//! `slowcall run`.

pub mod launch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;

use self::launch::{Child, Executable};
use crate::options::{Configuration, Options};
use crate::session::{Session, TICK};
use crate::supervisor::Supervisor;

/// Start a program and profile it, with its children
#[derive(Args)]
#[command(after_help = "The report goes to standard error when the program ends, and slowcall exits with its status.

Examples:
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
    let (session, child) = start(options.check()?, &command, Some(output))?;
    let status = loop {
        match child.wait(TICK)? {
            Some(status) => break status,
            None => session.tick(),
        }
    };
    let mut finished = session.finish(|_| ());
    finished.profile.exit_status = Some(status.into());
    if finished.is_still_in_use {
        finished.profile.notes.push(
            "Some of the program's children outlived it and run on, so their later calls are missing. Keep a server in \
             the foreground, or use `slowcall attach`."
                .into(),
        );
    }
    finished.deliver()?;
    Ok(status)
}

/// Starts a command with the agent in it. No other thread may be running yet.
pub fn start(
    configuration: Configuration,
    command: &[OsString],
    output: Option<PathBuf>,
) -> Result<(Arc<Session>, Child)> {
    let executable = Executable::find(command)?;
    executable.check_requirements(&configuration.spec)?;
    let words = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let (session, supervisor) = (Session::new(configuration, words, output)?, Supervisor::new()?);
    let child = executable.launch(&supervisor)?;
    supervisor.serve(&session)?;
    session.start_threads()?;
    Ok((session, child))
}
