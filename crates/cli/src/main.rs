//! The `slowcall` command.

mod arguments;
mod commands;
mod failure;
mod options;
mod output;
mod process;
mod session;
mod signals;
mod supervisor;

use std::process::ExitCode;

use clap::Parser;

use crate::arguments::{Arguments, Command};

fn main() -> ExitCode {
    let status = match Arguments::parse().command {
        Command::Run(run) => commands::run::run(*run),
        Command::List(list) => commands::list::list(list),
        Command::Report(report) => commands::report::report(report),
        Command::Merge(merge) => commands::report::merge(merge),
        Command::Check(check) => commands::report::check(check),
    };
    ExitCode::from(status.unwrap_or_else(failure::report))
}
