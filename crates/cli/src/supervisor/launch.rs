//! Starts a program as a shell would, so that it finds the signals and descriptors that slowcall itself was given.

use std::ffi::{CString, OsStr, OsString};
use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, signal};
use nix::unistd::{ForkResult, Pid, fork, getpgid, getpgrp};
use slowcall_control::{Spec, check_preloading, earlier_preloads, fill_agent_file};
use slowcall_symbols::{Module, Program, Refusal};

use super::{NO_AGENT_FILE, Supervisor};
use crate::shell::failure::{NOT_EXECUTABLE, NOT_FOUND, with_status};
use crate::shell::path::find_command;
use crate::shell::{inherited, log, signals};

/// These reach the program when they are sent to slowcall.
const FORWARDED: [Signal; 6] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2];

/// The steps at which the child can fail.
const FILLING: u8 = 0;
const EXECUTING: u8 = 1;

/// A command that can be started with the agent in it.
pub struct Executable {
    path: PathBuf,
    arguments: Vec<OsString>,
    program: Program,
}

impl Executable {
    pub fn find(command: &[OsString]) -> Result<Self> {
        let path = find_command(&command[0])?;
        match Program::inspect(&path) {
            Ok(program) => Ok(Self { path, arguments: command.to_vec(), program }),
            Err(Refusal::UnknownFormat(script)) if script == path && is_text(&path) => {
                Self::find(&[&["/bin/sh".into(), path.into()], &command[1..]].concat())
            }
            Err(refusal @ (Refusal::UnknownFormat(_) | Refusal::NotProgram(_) | Refusal::TooManyInterpreters(_))) => {
                Err(with_status(NOT_EXECUTABLE, refusal))
            }
            Err(Refusal::Unreadable(missing, error)) if error.kind() == io::ErrorKind::NotFound => Err(with_status(
                NOT_FOUND,
                format!("the interpreter {missing:?} of {path:?} does not exist; fix its #! line"),
            )),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Refuses a version that a preset does not know before the program starts, where it is linked in.
    pub fn check_requirements(&self, spec: &Spec) -> Result<()> {
        if spec.requirements.is_empty() {
            return Ok(());
        }
        for path in [self.program.path().to_owned()].into_iter().chain(self.program.libraries()) {
            if let Ok(module) = Module::open(path)
                && let Some(refusal) = spec.refusal_of(&module)
            {
                bail!(refusal);
            }
        }
        Ok(())
    }

    /// The file of the program that will run.
    pub fn program(&self) -> &Path {
        self.program.path()
    }

    /// Forks the child that is to execute the program. No other thread may be running.
    pub fn launch(&self, supervisor: &Supervisor) -> Result<Starting> {
        check_preloading()?;
        let path = c_string(self.path.clone().into());
        let arguments: Vec<_> = self.arguments.iter().cloned().map(c_string).collect();
        let environment = self.environment(supervisor)?;

        let awaited: SigSet = FORWARDED.into_iter().chain([Signal::SIGCHLD]).collect();
        let inherited_mask = awaited.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // While this signal is ignored, children leave no status to wait for.
        // SAFETY: the default disposition runs no code.
        let inherited_on_child = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let (errno_reader, errno_writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
        // SAFETY: there is only this thread, so the child can do anything.
        let ForkResult::Parent { child } = unsafe { fork() }.context("cannot start a process")? else {
            let fail = |step: u8, errno: i32| -> ! {
                let _ = nix::unistd::write(&errno_writer, &[step, errno as u8]);
                // SAFETY: it ends the child, which has nothing to clean up.
                unsafe { libc::_exit(NOT_EXECUTABLE.into()) }
            };
            if let Err(error) = fill_agent_file(&supervisor.agent) {
                fail(FILLING, error.raw_os_error().unwrap_or(libc::EIO));
            }
            // SAFETY: these put back what this process inherited, and nothing of ours runs afterwards.
            unsafe {
                inherited::restore();
                let _ = signal(Signal::SIGCHLD, inherited_on_child);
                let _ = inherited_mask.thread_set_mask();
                // The loader reads the agent through this descriptor, so it has to survive the `exec`.
                libc::fcntl(supervisor.agent.as_raw_fd(), libc::F_SETFD, 0);
                let Err(errno) = nix::unistd::execve(&path, &arguments, &environment);
                fail(EXECUTING, errno as i32)
            }
        };
        drop(errno_writer);
        Ok(Starting { child: Child { pid: child, awaited }, path: self.path.clone(), failures: errno_reader.into() })
    }

    /// slowcall's own environment, and after it the variables that load the agent.
    fn environment(&self, supervisor: &Supervisor) -> Result<Vec<CString>> {
        let write_earlier_libraries = |out: &mut String| out.write_str(&earlier_preloads(&self.program));
        let mut added = String::new();
        supervisor.contact.write_environment(&mut added, supervisor.agent.as_raw_fd(), write_earlier_libraries)?;
        let own = std::env::vars_os().map(|(name, value)| [name, value].join(OsStr::new("=")));
        Ok(own.chain(added.split_terminator('\0').map(OsString::from)).map(c_string).collect())
    }
}

/// A child that may not have executed its program yet.
pub struct Starting {
    child: Child,
    path: PathBuf,
    /// An `exec` that succeeds closes this pipe. A child that fails writes its step and the error's number to it.
    failures: File,
}

impl Starting {
    pub fn wait_for_exec(mut self) -> Result<Child> {
        let mut failure = [0; 2];
        if self.failures.read(&mut failure)? == 0 {
            log::step(format_args!("started {:?} as process {}", self.path, self.child.pid));
            return Ok(self.child);
        }
        let [step, errno] = failure;
        let error = io::Error::from_raw_os_error(errno.into());
        if step == FILLING {
            return Err(error).context(NO_AGENT_FILE);
        }
        let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE };
        Err(with_status(status, format!("cannot execute {:?}: {error}", self.path)))
    }
}

fn c_string(text: OsString) -> CString {
    CString::new(text.into_vec()).unwrap_or_default()
}

/// A shell runs a file without a `#!` line as a script, unless it looks binary.
fn is_text(path: &Path) -> bool {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(128).read_to_end(&mut head)).is_ok() && !head.contains(&0)
}

/// A program that slowcall has started.
pub struct Child {
    pid: Pid,
    awaited: SigSet,
}

impl Child {
    /// Waits a while, passing signals on. Gives the status as a shell would, if the program has ended.
    pub fn wait(&self, timeout: Duration) -> Result<Option<u8>> {
        if let Some((signal, is_from_terminal)) = signals::next(&self.awaited, timeout) {
            // What the terminal sends has reached the program already, unless that has left our process group.
            let has_reached_program = is_from_terminal && getpgid(Some(self.pid)) == Ok(getpgrp());
            if signal != Signal::SIGCHLD && !has_reached_program {
                log::step(format_args!("passing {signal} on to process {}", self.pid));
                let _ = kill(self.pid, signal);
            }
        }
        if !self.has_ended().context("cannot wait for the program")? {
            return Ok(None);
        }
        let mut status = 0;
        // SAFETY: it writes only `status`.
        match unsafe { libc::waitpid(self.pid.as_raw(), &raw mut status, 0) } {
            -1 => Err(io::Error::last_os_error()).context("cannot wait for the program"),
            _ if libc::WIFSIGNALED(status) => Ok(Some(128 + libc::WTERMSIG(status) as u8)),
            _ => Ok(Some(libc::WEXITSTATUS(status) as u8)),
        }
    }

    /// It collects nothing, since under `--inside ptrace` the status may be that of a stop which the watcher awaits.
    fn has_ended(&self) -> io::Result<bool> {
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: zeros are a valid `siginfo_t`.
        let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
        // SAFETY: it writes only `info`.
        Errno::result(unsafe { libc::waitid(libc::P_PID, self.pid.as_raw() as libc::id_t, &raw mut info, options) })?;
        Ok(matches!(info.si_code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED))
    }
}
