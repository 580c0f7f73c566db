//! Gets the agent into running processes, and leaves their code as it was.

mod family;
mod left_out;
mod network;
mod watchdog;

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{SigSet, Signal};
use slowcall_control::{Agent, Installation, Occasion, lock};
use slowcall_process::{Process, Remote, checks};
use slowcall_profile::Profile;
use slowcall_protocol::{Command, Contact, recording_options};

use self::family::{descendants, side_by_side};
use self::left_out::LeftOut;
use self::network::Networks;
use self::watchdog::ParentWatchdog;
use crate::options::Configuration;
use crate::session::{Finished, Logged, Session, Target};
use crate::shell::{log, output};
use crate::supervisor::Supervisor;

/// What `attach` and `top` take beside the options of the recording.
#[derive(clap::Args, Default)]
pub struct Reach {
    /// The process
    pub pid: u32,
    /// Take in its existing children too. Those that it forks later are always covered
    #[arg(long)]
    pub children: bool,
    /// Go ahead under a seccomp filter that can't be read. If it forbids what attaching needs, the process is killed
    #[arg(long)]
    pub trust_seccomp: bool,
}

/// Processes that are being profiled. Dropping it restores them.
pub struct Attached {
    /// Taken when it is finished.
    session: Option<Arc<Session>>,
    process: Process,
    supervisor: Arc<Supervisor>,
    networks: Networks,
    /// Those that have the recording, and so are to be restored. `process` is the first.
    targets: Mutex<Vec<Remote>>,
    /// `None` if its children were taken in.
    left_out: Option<LeftOut>,
    stoppers: SigSet,
    watchdog: ParentWatchdog,
}

impl Attached {
    /// No other thread may be running yet, since this forks, and blocks the signals that would end slowcall.
    pub fn new(configuration: Configuration, reach: &Reach, output: Option<PathBuf>) -> Result<Self> {
        let stoppers = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT]);
        // Stopping slowcall while it has the threads stopped would stop the target too.
        (stoppers | Signal::SIGTSTP).thread_block()?;
        let (watchdog, process) = (ParentWatchdog::split(stoppers)?, Process::open(reach.pid)?);
        let first = Remote::open(process, reach.trust_seccomp)?;
        if !watchdog.is_alive() {
            bail!("slowcall was killed while it waited for process {}", process.pid);
        }
        let (session, supervisor) = (Session::new(configuration, process.command(), output)?, Supervisor::new()?);
        let contact = supervisor.contact;
        let mut attached = Self {
            session: Some(Arc::clone(&session)),
            process,
            supervisor: supervisor.serve(&session)?,
            networks: Networks::default(),
            targets: Mutex::default(),
            left_out: None,
            stoppers,
            watchdog,
        };
        output::while_saying("looking for the functions to hook", || attached.take_in(first, contact))
            .map_err(|error| checks::explain(process, error))?;
        let mut children = descendants(process);
        children.retain(|&child| !has_recording(child, &session));
        if reach.children || session.configuration.children {
            side_by_side(children, |child| attached.take_in_child(child, reach.trust_seccomp, contact));
        } else {
            attached.left_out = Some(LeftOut::new(process, children));
        }
        session.start_threads()?;
        Ok(attached)
    }

    pub fn session(&self) -> &Session {
        self.session.as_ref().expect("only `finish` takes it")
    }

    pub fn has_anything_to_record(&self) -> bool {
        let hooker = &self.session().hooker;
        hooker.has_hooks() || hooker.expects_frames() || hooker.expects_python() || hooker.spec().stalls
    }

    /// A sentence that points at `--children`, if a profile of this session has missed the work for want of it.
    pub fn hint_at_children(&self, profile: &Profile) -> Option<String> {
        self.left_out.as_ref()?.work().hint(profile)
    }

    fn take_in_child(&self, child: Process, trusts_seccomp: bool, contact: Contact) {
        let taken = Remote::open(child, trusts_seccomp).and_then(|mut remote| {
            remote.be_impatient();
            self.take_in(remote, contact)
        });
        if let Err(error) = taken {
            self.session().note(format!("Child {} was not taken in: {}.", child.pid, checks::explain(child, error)));
        }
    }

    fn take_in(&self, mut remote: Remote, contact: Contact) -> Result<()> {
        let session = self.session();
        let (process, options) = (remote.process, session.configuration.recording_options);
        remote.hooks_make_calls = options & recording_options::NO_SYSCALLS == 0;
        let allowed = remote.check_seccomp()?;
        if !allowed.may_read_other_clocks {
            session.recording.recorder().header().other_clocks_forbidden.set(1);
        }
        if !allowed.may_rouse {
            session.forbid_rest();
        }
        let image = remote.image();
        for file in process.lost_files(&image)? {
            session.hooker.note(file.to_string());
        }
        if let Some(refusal) = image.0.iter().find_map(|loaded| session.hooker.spec().refusal_of(&loaded.object.module))
        {
            bail!(refusal);
        }
        for loaded in &image.0 {
            log::step(format_args!(
                "process {} has {} at {:#x}",
                process.pid,
                loaded.object.module.name(),
                loaded.bias
            ));
        }
        log::step(format_args!("loading the agent into process {}", process.pid));
        remote.load_agent()?;
        if let [recording_slot, socket] = remote.execute(&Command::Supervisor, None)?[..] {
            if network::is_listening(Contact { socket, ..Contact::default() }, &remote, allowed.may_converse)? {
                bail!("another slowcall is profiling process {}; end that one first", process.pid);
            }
            remote.withdraw(recording_slot).context("cannot clean up after an earlier slowcall")?;
        }
        // Without it only later libraries are lost, and the agent counts those for a note.
        if allowed.may_converse
            && let Err(error) = self.listen_near(&remote)
        {
            log::step(format_args!("cannot listen in the network namespace of process {}: {error}", process.pid));
        }
        let contact = if allowed.may_converse { contact } else { Contact::default() };
        remote.execute(
            &Command::Supervise { contact: contact.to_words(), image: session.hooker.add_image(image.clone()) },
            None,
        )?;
        let foreign = if checks::is_in_other_pid_namespace(process) { recording_options::FOREIGN_IDS } else { 0 };
        let options = options | if allowed.may_ask_questions { 0 } else { recording_options::NO_QUESTIONS };
        let recording_slot =
            session.recording.open_in_agent(&mut Logged { agent: &mut remote, pid: process.pid }, options | foreign)?;
        session.welcome(process.pid);

        let recorder = Some(session.recording.recorder());
        let installation = Installation { image: &image, installed: &[], requests: &[], recording_slot, recorder };
        let mut agent = Logged { agent: &mut remote, pid: process.pid };
        let install = || session.hooker.install(Occasion::Running(&mut agent), installation);
        let installed = panic::catch_unwind(AssertUnwindSafe(install));
        // It has to be restored however that went.
        lock(&self.targets).push(remote);
        installed.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        Ok(())
    }

    /// Lets a process in another network namespace tell the supervisor of the libraries that it loads.
    fn listen_near(&self, remote: &Remote) -> Result<()> {
        match (self.networks.join(remote, self.supervisor.contact)?, &self.session) {
            (Some(listener), Some(session)) => self.supervisor.serve_also(listener, session),
            _ => Ok(()),
        }
    }

    /// Waits a while. Says whether to go on: no signal has asked to stop, and the process is still there.
    pub fn wait(&self, timeout: Duration) -> bool {
        self.session().tick();
        crate::shell::signals::next(&self.stoppers, timeout).is_none()
            && lock(&self.targets).first().is_some_and(Remote::is_running)
    }

    pub fn finish(mut self) -> Finished {
        if !self.watchdog.is_alive() {
            // Nobody is waiting for a report, and the file may be a later run's by now.
            drop(self);
            std::process::exit(1);
        }
        let has_recorded = self.has_anything_to_record();
        // Restoring the process makes it run too.
        let work = self.left_out.as_ref().map(LeftOut::work);
        let session = self.session.take().expect("only `finish` takes it");
        session.recording.recorder().header().paused.set(1);
        let mut finished = session.finish(Some(self.process), |session| {
            if !has_recording(self.process, session) {
                session.hooker.note(format!(
                    "Process {} ended, or executed another program, before slowcall did.",
                    self.process.pid
                ));
            }
            self.restore(session);
        });
        finished.advise(&Target::Attach { pid: self.process.pid, has_children: self.left_out.is_none() });
        if let Some(work) = work {
            let hint = if has_recorded { work.hint(&finished.profile) } else { work.hint_without_hooks() };
            finished.profile.notes.extend(hint);
        }
        finished
    }

    /// Restores every process that has the recording. One can fork until it has been restored itself.
    fn restore(&mut self, session: &Session) {
        let mut pending = std::mem::take(&mut *lock(&self.targets));
        let trusts_seccomp = pending.iter().any(|remote| remote.trusts_seccomp);
        let programs: Vec<_> = pending.iter().map(|remote| remote.program).collect();
        let mut tried = Vec::new();
        while !pending.is_empty() {
            tried.extend(pending.iter().map(|remote| remote.process));
            side_by_side(pending, |remote| restore_process(remote, session));
            let is_fork = |process: &Process| {
                !tried.contains(process)
                    && programs.contains(&checks::program_of(*process))
                    && has_recording(*process, session)
            };
            pending = Process::all()
                .filter(is_fork)
                .filter_map(|process| Remote::open(process, trusts_seccomp).and_then(Remote::with_agent).ok())
                .collect();
        }
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if let Some(session) = self.session.take() {
            session.recording.recorder().header().paused.set(1);
            // A thread that the watcher has stopped can't be borrowed or frozen.
            session.stop_watcher();
            self.restore(&session);
        }
    }
}

fn restore_process(mut remote: Remote, session: &Session) {
    let pid = remote.process.pid;
    log::step(format_args!("restoring process {pid}"));
    let recording_slot = Logged { agent: &mut remote, pid }.supervised_slot();
    if let Err(error) = recording_slot.and_then(|slot| slot.map_or(Ok(()), |slot| remote.withdraw(slot)))
        && has_recording(remote.process, session)
    {
        let message = format!(
            "Process {pid} could not be restored: {error:#}. Its hooks are idle, and the next attach removes them."
        );
        output::say(&message);
        session.hooker.note(message);
    }
}

fn has_recording(process: Process, session: &Session) -> bool {
    let Ok(inode) = session.recording.inode() else { return false };
    !process.has_ended() && process.mappings().is_ok_and(|all| all.iter().any(|mapping| mapping.is_recording(inode)))
}
