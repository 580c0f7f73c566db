//! The `slowcall` command. Cargo.toml gives the order in which its folders import each other.

mod attach;
mod commands;
mod options;
mod session;
mod shell;
mod supervisor;
mod top;

use std::process::ExitCode;

use crate::shell::{failure, limits};

fn main() -> ExitCode {
    limits::adapt();
    ExitCode::from(commands::execute().unwrap_or_else(failure::report))
}
