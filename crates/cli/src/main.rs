//! The `slowcall` command.

mod attach;
mod commands;
mod options;
mod session;
mod shell;
mod supervisor;
mod top;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use crate::commands::arguments::{Arguments, Command};
use crate::shell::{failure, limits, output};

fn main() -> ExitCode {
    limits::adapt();
    ExitCode::from(execute().unwrap_or_else(failure::report))
}

fn execute() -> Result<u8> {
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => return output::unless_reader_left(help.print()).context("cannot write the output").map(|()| 0),
    };
    limits::require_descriptors(command.descriptors_needed())?;
    match command {
        Command::Run(run) => commands::run::run(*run),
        Command::Attach(attach) => commands::attach::attach(*attach),
        Command::Top(top) => commands::attach::top(*top),
        Command::Peek(peek) => commands::peek::peek(peek),
        Command::Diff(diff) => commands::report::diff(diff),
        Command::Completions(completions) => commands::help::completions(completions),
        Command::Manual => commands::help::manual(),
        Command::List(list) => commands::list::list(list),
        Command::Report(report) => commands::report::report(report),
        Command::Merge(merge) => commands::report::merge(merge),
        Command::Check(check) => commands::report::check(check),
    }
}
