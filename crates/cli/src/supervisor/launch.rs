//! Starts a program as a shell would, so that it finds the signals and descriptors that slowcall itself was given.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::fcntl::OFlag;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, signal};
use nix::unistd::{AccessFlags, ForkResult, Pid, access, fork};
use slowcall_control::Spec;
use slowcall_symbols::{Module, Program, Refusal};

use crate::shell::failure::{NOT_EXECUTABLE, NOT_FOUND, with_status};
use crate::supervisor::{Supervisor, first_library};

/// These reach the program when they are sent to slowcall.
const FORWARDED: [Signal; 6] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2];
const SIGPIPE_WAS_IGNORED: u8 = 1 << 3;

/// Which of the three standard descriptors were closed, and [`SIGPIPE_WAS_IGNORED`]. Rust changes both before `main`.
static INHERITED: AtomicU8 = AtomicU8::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITED: extern "C" fn() = note_inherited;

extern "C" fn note_inherited() {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: both calls only look, and zeros are a valid action.
    let (closed, is_ignored) = unsafe {
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), action.as_mut_ptr());
        let closed =
            (0..3).filter(|&number| libc::fcntl(number, libc::F_GETFD) == -1).map(|number| 1 << number).sum::<u8>();
        (closed, action.assume_init().sa_sigaction == libc::SIG_IGN)
    };
    INHERITED.store(closed | if is_ignored { SIGPIPE_WAS_IGNORED } else { 0 }, Ordering::Relaxed);
}

/// A command that can be started with the agent in it.
pub struct Executable {
    path: PathBuf,
    arguments: Vec<OsString>,
    pub program: Program,
}

/// Finds a command as `execvp` does.
pub fn find_in_path(name: &OsStr) -> Result<PathBuf> {
    let candidates: Vec<PathBuf> = match name.as_bytes().contains(&b'/') {
        true => vec![name.into()],
        false => {
            let folders = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
            std::env::split_paths(&folders)
                .map(|folder| Path::new(".").join(folder).join(name))
                .filter(|path| path.is_file())
                .collect()
        }
    };
    if let Some(path) = candidates.iter().find(|path| path.is_file() && access(*path, AccessFlags::X_OK).is_ok()) {
        return Ok(path.clone());
    }
    Err(match candidates.iter().find(|path| path.exists()) {
        Some(path) if path.is_dir() => with_status(NOT_EXECUTABLE, format!("{path:?} is a folder; name a program")),
        Some(path) => with_status(
            NOT_EXECUTABLE,
            format!("{path:?} is not executable; run `chmod +x` on it, or name its interpreter first"),
        ),
        None if Path::new(name).is_file() => {
            with_status(NOT_FOUND, format!("{name:?} is not in PATH; write ./ before it"))
        }
        None => with_status(NOT_FOUND, format!("there is no command {name:?}; check its spelling, and PATH")),
    })
}

impl Executable {
    pub fn find(command: &[OsString]) -> Result<Self> {
        let path = find_in_path(&command[0])?;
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
        if !spec.requirements.is_empty() {
            let paths = [self.program.path().to_owned()].into_iter().chain(self.program.libraries());
            if let Some(refusal) =
                paths.filter_map(|path| Module::open(path).ok()).find_map(|module| spec.refusal_of(&module))
            {
                bail!(refusal);
            }
        }
        Ok(())
    }

    /// Starts it. No other thread may be running.
    pub fn launch(&self, supervisor: &Supervisor) -> Result<Child> {
        if !Path::new("/proc/self/fd").exists() {
            bail!("/proc is not mounted, and the agent is loaded through it; mount it");
        }
        if !slowcall_intercept::sys::can_wipe_on_fork() {
            bail!(
                "this kernel or emulator lacks MADV_WIPEONFORK, without which a forked child would record over its \
                 parent; use Linux 4.14 or later"
            );
        }
        let c_string = |text: OsString| CString::new(text.into_vec()).unwrap_or_default();
        let (mut added, theirs) = (String::new(), std::env::var("LD_PRELOAD").unwrap_or_default());
        let earlier = |out: &mut String| {
            std::fmt::Write::write_fmt(out, format_args!("{theirs}:{}", first_library(&self.program)))
        };
        supervisor.contact.write_environment(&mut added, supervisor.agent.as_raw_fd(), earlier)?;
        let own = std::env::vars_os().map(|(name, value)| [name, value].join(OsStr::new("=")));
        let environment: Vec<_> = own.chain(added.split_terminator('\0').map(OsString::from)).map(c_string).collect();
        let (path, arguments) =
            (c_string(self.path.clone().into()), self.arguments.iter().cloned().map(c_string).collect::<Vec<_>>());

        let awaited: SigSet = FORWARDED.into_iter().chain([Signal::SIGCHLD]).collect();
        let mask = awaited.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: no handler is installed. While the signal is ignored, children leave no status to wait for.
        let on_child = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let (failure_out, failure_in) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
        // SAFETY: there is only this thread, so the child can do anything.
        let ForkResult::Parent { child } = unsafe { fork() }.context("cannot start a process")? else {
            let inherited = INHERITED.load(Ordering::Relaxed);
            let on_pipe = if inherited & SIGPIPE_WAS_IGNORED == 0 { SigHandler::SigDfl } else { SigHandler::SigIgn };
            crate::shell::limits::restore();
            // SAFETY: these put back what this process inherited, and nothing of ours runs afterwards.
            unsafe {
                let _ = (signal(Signal::SIGCHLD, on_child), signal(Signal::SIGPIPE, on_pipe), mask.thread_set_mask());
                (0..3).filter(|number| inherited & 1 << number != 0).for_each(|number| _ = libc::close(number));
                libc::fcntl(supervisor.agent.as_raw_fd(), libc::F_SETFD, 0);
                let Err(error) = nix::unistd::execve(&path, &arguments, &environment);
                let _ = nix::unistd::write(&failure_in, &[error as u8]);
                libc::_exit(NOT_EXECUTABLE.into())
            }
        };
        drop(failure_in);
        let mut code = [0];
        if File::from(failure_out).read(&mut code)? == 1 {
            let error = io::Error::from_raw_os_error(code[0].into());
            let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE };
            return Err(with_status(status, format!("cannot execute {:?}: {error}", self.path)));
        }
        Ok(Child { pid: child, awaited })
    }
}

/// A shell runs a file without a `#!` line as a script, unless it looks binary.
fn is_text(path: &Path) -> bool {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(128).read_to_end(&mut head)).is_ok() && !head.contains(&0)
}

pub struct Child {
    pid: Pid,
    awaited: SigSet,
}

impl Child {
    /// Waits a while, passing signals on. Gives the status as a shell would, if the program has ended.
    pub fn wait(&self, timeout: Duration) -> Result<Option<u8>> {
        // What the terminal sends has reached the program already, unless that has left our process group.
        if let Some((signal, is_from_terminal)) = crate::shell::signals::next(&self.awaited, timeout)
            && signal != Signal::SIGCHLD
            && !(is_from_terminal && nix::unistd::getpgid(Some(self.pid)) == Ok(nix::unistd::getpgrp()))
        {
            self.signal(signal);
        }
        let mut status = 0;
        // SAFETY: it writes only `status`.
        match unsafe { libc::waitpid(self.pid.as_raw(), &raw mut status, libc::WNOHANG) } {
            0 => Ok(None),
            -1 => Err(io::Error::last_os_error()).context("cannot wait for the program"),
            _ if libc::WIFSIGNALED(status) => Ok(Some(128 + libc::WTERMSIG(status) as u8)),
            _ => Ok(Some(libc::WEXITSTATUS(status) as u8)),
        }
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill(self.pid, signal);
    }
}
