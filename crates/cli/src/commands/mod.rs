//! The command line, with a module for each command. A command gives the status to exit with.

mod arguments;
mod attach;
mod check;
mod diff;
mod help;
mod list;
mod list_python;
mod merge;
mod peek;
mod report;
mod run;
mod source_root;
mod top;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

use self::arguments::{Arguments, Command};
use crate::shell::{limits, log, output};

/// Parses slowcall's own arguments, and does what they say.
pub fn execute() -> Result<u8> {
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => {
            output::unless_reader_left(help.print()).context("cannot write the output")?;
            return Ok(0);
        }
    };
    log::start()?;
    limits::require_descriptors(command.descriptors_needed())?;
    match command {
        Command::Run(run) => run::run(*run),
        Command::Attach(attach) => attach::attach(*attach),
        Command::Top(top) => top::top(*top),
        Command::List(list) => list::list(list),
        Command::Peek(peek) => peek::peek(peek),
        Command::Report(report) => report::report(report),
        Command::Diff(diff) => diff::diff(diff),
        Command::Merge(merge) => merge::merge(merge),
        Command::Check(check) => check::check(check),
        Command::Completions(completions) => help::completions(completions, Arguments::command()),
        Command::Manual => help::manual(Arguments::command()),
    }
}
