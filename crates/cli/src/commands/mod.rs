//! A module for each command, or for a few that are alike. Each gives the exit status.

pub mod list;
pub mod report;
pub mod run;
