//! What the supervisor does for a process that has started, loaded a library, or is about to execute a program.

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use slowcall_control::{Image, Installation, Loaded, Occasion, first_library};
use slowcall_protocol::{Order, Request, recording_options};

use super::Supervisor;
use super::connection::{Connection, Peer};
use super::exec::{Exec, Verdict};
use super::modules::{self, NO_FREE_DESCRIPTOR};
use crate::session::{Logged, Session};
use crate::shell::{limits, log, output};

/// The number by which an agent says that it has reported no modules yet.
const NO_IMAGE: u64 = 0;

/// Answers the requests on one connection, up to the last: the end of a list of modules, or an `exec`.
pub(super) fn hold(
    supervisor: &Supervisor,
    session: &Session,
    connection: &mut Connection,
    peer: Peer,
) -> io::Result<()> {
    let secret = supervisor.contact.supervisor_secret;
    connection.send(Order::Welcome { secret, agent_path: supervisor.agent_path().as_bytes() }, None)?;
    let mut loaded = Vec::new();
    let mut unloaded = Vec::new();
    loop {
        let (words, file) = connection.receive()?;
        match Request::read(&words).ok_or(io::ErrorKind::InvalidData)? {
            Request::Loaded { bias, path } => {
                if let Some(object) = modules::open(session, peer, OsStr::from_bytes(path).as_ref(), file) {
                    log::step(format_args!("process {} has {} at {bias:#x}", peer.pid, object.module.name()));
                    loaded.push(Loaded { object, bias });
                }
            }
            Request::Unloaded { bias } => {
                log::step(format_args!("process {} has unloaded the module at {bias:#x}", peer.pid));
                unloaded.push(bias);
            }
            Request::Changed { image: number } => {
                let mut image = session.hooker.image(number).unwrap_or_default();
                image.0.retain(|module| !unloaded.contains(&module.bias));
                let first_new = image.0.len();
                image.0.append(&mut loaded);
                hook(session, connection, peer, &image, first_new, number == NO_IMAGE)?;
                return connection.send(Order::Done { image: session.hooker.add_image(image) }, None);
            }
            Request::Exec { path, is_hindered } => {
                let file = file.ok_or(io::ErrorKind::InvalidData)?;
                let path = Path::new(OsStr::from_bytes(path));
                return answer_exec(supervisor, session, connection, Exec { peer, path, file, is_hindered });
            }
            Request::Greeting { .. } => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

fn answer_exec(supervisor: &Supervisor, session: &Session, connection: &mut Connection, exec: Exec) -> io::Result<()> {
    log::step(format_args!("process {} is about to execute {:?}", exec.peer.pid, exec.path));
    session.expect_exec(exec.peer.pid);
    match exec.judge() {
        Verdict::Follow(program) => {
            let first = first_library(&program).as_bytes();
            return connection.send(Order::Follow { first }, Some(supervisor.agent.as_fd()));
        }
        Verdict::Leave(reason) => session.note(format!("A child was not followed: {reason}.")),
        Verdict::WillFail => {}
    }
    connection.send(Order::Done { image: NO_IMAGE }, None)
}

fn hook(
    session: &Session,
    connection: &mut Connection,
    peer: Peer,
    image: &Image,
    first_new: usize,
    is_start: bool,
) -> io::Result<()> {
    let connection = &mut Logged { agent: connection, pid: peer.pid };
    let recording_slot = if is_start {
        if !peer.is_in_other_namespace {
            session.forget_process(peer.pid);
            session.welcome(peer.pid);
        }
        let foreign = if peer.is_in_other_namespace { recording_options::FOREIGN_IDS } else { 0 };
        let options = session.configuration.recording_options | recording_options::FOLLOW_EXEC | foreign;
        let options = options | options_for_unseen_filter(session, image);
        match session.recording.open_tracked_in_agent(connection, options) {
            Ok(recording_slot) => recording_slot,
            Err(error) => {
                let is_short = limits::is_out_of_descriptors(peer.pid);
                let reason = if is_short { NO_FREE_DESCRIPTOR.to_owned() } else { error.to_string() };
                session.note(format!("Process {} was not profiled: {reason}.", peer.pid));
                return Err(error);
            }
        }
    } else {
        let Some(recording_slot) = connection.supervised_slot()? else { return Ok(()) };
        recording_slot
    };
    let installation = Installation {
        image,
        installed: &image.0[..first_new],
        requests: &[],
        recording_slot,
        recorder: Some(session.recording.recorder()),
    };
    let occasion = if is_start { Occasion::Start(connection) } else { Occasion::Load(connection) };
    output::while_saying("looking for the functions to hook", || session.hooker.install(occasion, installation))?;
    Ok(())
}

/// The agent sees a seccomp filter being installed only if that goes through the C library.
fn options_for_unseen_filter(session: &Session, image: &Image) -> u64 {
    let Some(program) = image.0.first().map(|loaded| loaded.object) else { return 0 };
    if !program.installs_seccomp_filter() {
        return 0;
    }
    let name = program.module.name();
    session.note(format!(
        "{name} can install a seccomp filter without the C library, so it was profiled as with --no-syscalls."
    ));
    recording_options::NO_SYSCALLS
}
