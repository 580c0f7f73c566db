//! The list of commands, as clap parses it.

use clap::{Parser, Subcommand};

use super::attach::Attach;
use super::check::Check;
use super::diff::Diff;
use super::help::Completions;
use super::list::List;
use super::merge::Merge;
use super::peek::Peek;
use super::report::Report;
use super::run::Run;
use super::top::Top;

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
    /// How many descriptors must be free for the command to work.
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

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Arguments::command().debug_assert();
    }
}
