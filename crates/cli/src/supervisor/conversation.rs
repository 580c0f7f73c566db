//! What the supervisor does for a process that has started, loaded a library, or is about to execute a program.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use slowcall_control::{Image, Installation, Loaded, Object, Occasion};
use slowcall_protocol::{Order, Request, recording_options};
use slowcall_symbols::{Program, Refusal};

use super::Supervisor;
use super::connection::{Connection, Peer};
use crate::session::Session;
use crate::shell::{limits, output};
use slowcall_process::Process;

const NO_FREE_DESCRIPTOR: &str = "the process had no free descriptor (raise its limit on open files, `ulimit -n`)";

pub(super) fn hold(
    supervisor: &Supervisor,
    session: &Session,
    connection: &mut Connection,
    peer: Peer,
) -> io::Result<()> {
    let agent_path = supervisor.agent_path();
    connection.send(
        Order::Welcome { secret: supervisor.contact.supervisor_secret, agent_path: agent_path.as_bytes() },
        None,
    )?;
    let (mut loaded, mut unloaded) = (Vec::new(), Vec::new());
    loop {
        let (words, file) = connection.receive()?;
        match Request::read(&words).ok_or(io::ErrorKind::InvalidData)? {
            Request::Loaded { bias, path } => {
                loaded.extend(open_module(session, peer, path, file).map(|object| Loaded { object, bias }))
            }
            Request::Unloaded { bias } => unloaded.push(bias),
            Request::Changed { image: number } => {
                let mut image = session.hooker.image(number).unwrap_or_default();
                image.0.retain(|module| !unloaded.contains(&module.bias));
                let first_new = image.0.len();
                image.0.append(&mut loaded);
                hook(session, connection, peer, &image, first_new, number == 0)?;
                return connection.send(Order::Done { image: session.hooker.add_image(image) }, None);
            }
            Request::Exec { path, is_hindered } => {
                let (path, file) = (Path::new(OsStr::from_bytes(path)), file.ok_or(io::ErrorKind::InvalidData)?);
                session.note_exec(peer.pid);
                return match inspect(session, peer, path, &file, is_hindered) {
                    Some(program) => connection.send(
                        Order::Follow { first: first_library(&program).as_bytes() },
                        Some(supervisor.agent.as_fd()),
                    ),
                    None => connection.send(Order::Done { image: 0 }, None),
                };
            }
            Request::Greeting { .. } => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

fn hook(
    session: &Session,
    connection: &mut Connection,
    peer: Peer,
    image: &Image,
    first_new: usize,
    is_start: bool,
) -> io::Result<()> {
    if is_start {
        if !peer.is_in_other_namespace {
            session.forget_process(peer.pid);
        }
        let foreign = if peer.is_in_other_namespace { recording_options::FOREIGN_IDS } else { 0 };
        let options = session.configuration.recording_options | recording_options::FOLLOW_EXEC | foreign;
        let options = options | options_for_unseen_filter(session, image);
        match session.recording.open_tracked_in_agent(connection, options) {
            Ok(recording_slot) => session.set_recording_slot(recording_slot),
            Err(error) => {
                let is_short = limits::is_out_of_descriptors(peer.pid);
                let reason = if is_short { NO_FREE_DESCRIPTOR.to_owned() } else { error.to_string() };
                session.hooker.note(format!("Process {} was not profiled: {reason}.", peer.pid));
                return Err(error);
            }
        }
    }
    let installation = Installation {
        image,
        installed: &image.0[..first_new],
        requests: &[],
        recording_slot: session.recording_slot(),
        recorder: Some(session.recording.recorder()),
    };
    let occasion = if is_start { Occasion::Start(connection) } else { Occasion::Load(connection) };
    output::while_saying("looking for the functions to hook", || session.hooker.install(occasion, installation))?;
    Ok(())
}

/// The agent sees a seccomp filter being installed only if that goes through the C library.
fn options_for_unseen_filter(session: &Session, image: &Image) -> u64 {
    let Some(program) = image.0.first().map(|loaded| loaded.object) else { return 0 };
    if !program.study(|planner| planner.installs_seccomp_filter()) {
        return 0;
    }
    let name = program.module.name();
    session.hooker.note(format!(
        "{name} can install a seccomp filter without the C library, so it was profiled as with --no-syscalls."
    ));
    recording_options::NO_SYSCALLS
}

/// The loader ignores a preload after an `exec` that leaves the real and effective ids apart.
fn has_two_identities(peer: Peer) -> bool {
    let differ = |ids: String| ids.split_whitespace().next() != ids.split_whitespace().nth(1);
    ["Uid", "Gid"].into_iter().filter_map(|field| Process { pid: peer.pid }.status(field)).any(differ)
}

fn own_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn open_module(session: &Session, peer: Peer, path: &[u8], file: Option<File>) -> Option<&'static Object> {
    let path = match (path, &file) {
        ([], Some(file)) => fs::read_link(own_path(file)).unwrap_or_default(),
        _ => OsStr::from_bytes(path).into(),
    };
    let unreadable = || match limits::is_out_of_descriptors(peer.pid) {
        true => format!("could not be opened, as {NO_FREE_DESCRIPTOR}"),
        false => "cannot be read".to_owned(),
    };
    let object =
        file.ok_or_else(unreadable).and_then(|file| Object::of(file, &path).map_err(|error| error.to_string()));
    let name = if path.as_os_str().is_empty() {
        format!("The program of process {}", peer.pid)
    } else {
        path.display().to_string()
    };
    object.inspect_err(|problem| session.hooker.note(format!("{name} {problem}, so nothing in it was hooked."))).ok()
}

/// The program that an `exec` would start, if the agent can be loaded into it.
fn inspect(session: &Session, peer: Peer, path: &Path, file: &File, is_hindered: bool) -> Option<Program> {
    let mut first = Some(own_path(file));
    let open = |interpreter: &Path| {
        let start = if interpreter.is_absolute() { "root" } else { "cwd/" };
        let seen_by_peer = PathBuf::from(format!("/proc/{}/{start}{}", peer.pid, interpreter.display()));
        let open = |path: &Path| File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
        first.take().map_or_else(|| open(&seen_by_peer).or_else(|_| open(interpreter)), |own| open(&own))
    };
    let reason = match Program::inspect_with(path, peer.credentials, open) {
        Ok(_) if has_two_identities(peer) => format!("{path:?} was started with real and effective ids that differ"),
        Ok(program) if !is_hindered => return Some(program),
        Ok(_) => format!("{path:?} has no /proc, or is being started by another slowcall"),
        Err(Refusal::Unreadable(_, error)) if error.kind() == io::ErrorKind::PermissionDenied => {
            format!("{path:?} cannot be read")
        }
        // The `exec` is going to fail.
        Err(
            Refusal::Unreadable(..)
            | Refusal::UnknownFormat(_)
            | Refusal::NotProgram(_)
            | Refusal::TooManyInterpreters(_),
        ) => return None,
        Err(refusal) => refusal.to_string(),
    };
    session.hooker.note(format!("A child was not followed: {reason}."));
    None
}

/// AddressSanitizer refuses to start unless its library is the first.
pub fn first_library(program: &Program) -> &str {
    let is_sanitizer = |name: &&String| name.starts_with("libasan.so") || name.starts_with("libclang_rt.asan");
    program.needed().iter().find(is_sanitizer).map_or("", String::as_str)
}
