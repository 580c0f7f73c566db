//! The `slowcall` command.

mod arguments;
mod attach;
mod commands;
mod failure;
mod metrics;
mod options;
mod output;
mod process;
mod session;
mod signals;
mod supervisor;
mod top;

use std::process::ExitCode;

use clap::Parser;

use crate::arguments::{Arguments, Command};

fn main() -> ExitCode {
    let status = match Arguments::parse().command {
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
    };
    ExitCode::from(status.unwrap_or_else(failure::report))
}
