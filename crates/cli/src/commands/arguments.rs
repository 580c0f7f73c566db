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

impl Command {
    /// How many descriptors it may hold at once, at the least.
    pub fn descriptors_needed(&self) -> usize {
        match self {
            // The recording, the agent, the socket, one connection with its files, and a save.
            Self::Run(_) | Self::Attach(_) | Self::Top(_) | Self::Peek(_) => 8,
            // A module, and the files of its debug information.
            Self::List(_) => 3,
            Self::Report(_) | Self::Diff(_) | Self::Merge(_) | Self::Check(_) => 1,
            Self::Completions(_) | Self::Manual => 0,
        }
    }
}
