//! A module for each command, or for a few that are alike. Each gives the exit status.

pub mod arguments;
pub mod attach;
pub mod help;
pub mod list;
pub mod peek;
pub mod report;
pub mod run;
