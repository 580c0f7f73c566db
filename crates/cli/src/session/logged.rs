//! Logs the commands that an agent is sent, and its replies.

use std::io;
use std::os::fd::BorrowedFd;

use slowcall_control::{Agent, Image, RunningProcess};
use slowcall_protocol::Command;

use crate::shell::log;

/// A command can hold thousands of hooks, and its reply a word for each.
const LONGEST_TEXT: usize = 200;

/// The agent of a process, with every exchange logged.
pub struct Logged<'a, A> {
    pub agent: &'a mut A,
    pub pid: u32,
}

impl<A: Agent> Logged<'_, A> {
    /// Where it has the supervisor's recording, if at all. That differs between processes, since the library takes
    /// recording slots too.
    pub fn supervised_slot(&mut self) -> io::Result<Option<u64>> {
        Ok(self.execute(&Command::Supervisor, None)?.first().copied())
    }
}

impl<A: Agent> Agent for Logged<'_, A> {
    fn execute(&mut self, command: &Command, file: Option<BorrowedFd>) -> io::Result<Vec<u64>> {
        if !log::is_on() {
            return self.agent.execute(command, file);
        }
        let pid = self.pid;
        log::step(format_args!("process {pid} is sent {}", describe(command)));
        let reply = self.agent.execute(command, file);
        match &reply {
            Ok(words) => log::step(format_args!("process {pid} replies {}", shorten(format!("{words:x?}")))),
            Err(error) => log::step(format_args!("process {pid} does not reply: {error}")),
        }
        reply
    }

    fn post(&mut self, command: &Command) -> io::Result<()> {
        if log::is_on() {
            log::step(format_args!("process {} is sent {}", self.pid, describe(command)));
        }
        self.agent.post(command)
    }
}

impl<P: Agent + RunningProcess> RunningProcess for Logged<'_, P> {
    fn agent(&mut self) -> &mut dyn Agent {
        self
    }

    fn write_patches(&mut self) -> io::Result<()> {
        log::step(format_args!("patching process {}", self.pid));
        self.agent.write_patches()
    }

    fn other_mapped_files(&mut self, image: &Image) -> io::Result<Option<Vec<u64>>> {
        self.agent.other_mapped_files(image)
    }
}

fn describe(command: &Command) -> String {
    match command {
        // Its fields hold the secrets of the supervisor's socket.
        Command::Supervise { .. } => "Supervise".to_owned(),
        _ => shorten(format!("{command:x?}")),
    }
}

fn shorten(mut text: String) -> String {
    if text.len() > LONGEST_TEXT {
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text.push_str("...");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_secrets_are_left_out() {
        assert_eq!(describe(&Command::Supervise { contact: [0x5ec2e7; 5], image: 1 }), "Supervise");
    }

    #[test]
    fn a_long_command_is_cut_with_a_mark() {
        let text = describe(&Command::Resolve { resolvers: &[0xabcdef; 1000] });
        assert_eq!(&text[LONGEST_TEXT..], "...");
    }
}
