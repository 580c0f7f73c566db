//! The commands.

use clap::{Parser, Subcommand};

use crate::commands::attach::{Attach, Top};
use crate::commands::help::Completions;
use crate::commands::list::List;
use crate::commands::peek::Peek;
use crate::commands::report::{Check, Diff, Merge, Report};
use crate::commands::run::Run;

/// Finds the slowest calls of any function in an unmodified program, and says why they were slow
#[derive(Parser)]
#[command(name = "slowcall", version, max_term_width = 110)]
#[command(after_help = "Examples:
  slowcall run -f openat --describe 'openat: {arg1:str}' -- ls -lR /usr/share/doc
  slowcall run --preset sqlite -- sqlite3 shop.db
  slowcall attach -f 'shop::*' --for 30s 4242
  slowcall report -o report.html")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    Run(Box<Run>),
    Attach(Box<Attach>),
    Top(Box<Top>),
    List(List),
    Peek(Peek),
    Report(Report),
    Diff(Diff),
    Merge(Merge),
    Check(Check),
    Completions(Completions),
    /// Print the manual page, for `man -l -`
    Manual,
}
