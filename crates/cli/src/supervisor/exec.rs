//! Decides whether the agent follows a process into the program that it executes.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use slowcall_process::Process;
use slowcall_symbols::{Program, Refusal};

use super::connection::{Peer, path_of};

/// An `exec` that a process is about to make.
pub(super) struct Exec<'a> {
    pub peer: Peer,
    pub path: &'a Path,
    /// What the process found at that path.
    pub file: File,
    /// The agent has found that it could not pass itself on.
    pub is_hindered: bool,
}

pub(super) enum Verdict {
    Follow(Program),
    /// The program will run without the agent, for this reason.
    Leave(String),
    /// The kernel will refuse the `exec`, so nothing is lost.
    WillFail,
}

impl Exec<'_> {
    pub fn judge(&self) -> Verdict {
        let path = self.path;
        let process = Process { pid: self.peer.pid };
        match self.inspect() {
            Ok(_) if process.has_two_identities() => {
                Verdict::Leave(format!("{path:?} was started with real and effective ids that differ"))
            }
            Ok(_) if self.is_hindered => {
                Verdict::Leave(format!("{path:?} has no /proc, or is being started by another slowcall"))
            }
            Ok(program) => Verdict::Follow(program),
            Err(Refusal::Unreadable(_, error)) if error.kind() == io::ErrorKind::PermissionDenied => {
                Verdict::Leave(format!("{path:?} cannot be read"))
            }
            Err(
                Refusal::Unreadable(..)
                | Refusal::UnknownFormat(_)
                | Refusal::NotProgram(_)
                | Refusal::TooManyInterpreters(_),
            ) => Verdict::WillFail,
            Err(refusal) => Verdict::Leave(refusal.to_string()),
        }
    }

    fn inspect(&self) -> Result<Program, Refusal> {
        // The first file to be asked for is the one that the process sent. Any others are interpreters.
        let mut sent = Some(path_of(&self.file));
        Program::inspect_with(self.path, self.peer.credentials, |interpreter: &Path| match sent.take() {
            Some(path) => open(&path),
            None => open(&as_seen_by(self.peer.pid, interpreter)).or_else(|_| open(interpreter)),
        })
    }
}

/// The path may name a pipe or a terminal, which must neither block slowcall nor become its own.
fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

fn as_seen_by(pid: u32, path: &Path) -> PathBuf {
    let start = if path.is_absolute() { "root" } else { "cwd/" };
    format!("/proc/{pid}/{start}{}", path.display()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absolute_interpreter_is_under_the_processs_root() {
        assert_eq!(as_seen_by(7, Path::new("/bin/sh")), Path::new("/proc/7/root/bin/sh"));
    }

    #[test]
    fn a_relative_interpreter_is_in_its_working_folder() {
        assert_eq!(as_seen_by(7, Path::new("bin/sh")), Path::new("/proc/7/cwd/bin/sh"));
    }
}
