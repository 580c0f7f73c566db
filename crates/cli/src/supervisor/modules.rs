//! Reads the modules that an agent reports.

use std::fs::{self, File};
use std::path::Path;

use slowcall_control::Object;

use super::connection::{Peer, path_of};
use crate::session::Session;
use crate::shell::limits;

pub(super) const NO_FREE_DESCRIPTOR: &str =
    "the process had no free descriptor (raise its limit on open files, `ulimit -n`)";

/// Reads a module from the file that the agent sent, or notes why it can't. The program itself has an empty path.
pub(super) fn open(session: &Session, peer: Peer, path: &Path, file: Option<File>) -> Option<&'static Object> {
    let path = match &file {
        Some(file) if path.as_os_str().is_empty() => fs::read_link(path_of(file)).unwrap_or_default(),
        _ => path.to_owned(),
    };
    let problem = match file.map(|file| Object::in_process(peer.pid, file, &path)) {
        Some(Ok(object)) => return Some(object),
        Some(Err(error)) => error.to_string(),
        None if limits::is_out_of_descriptors(peer.pid) => format!("could not be opened, as {NO_FREE_DESCRIPTOR}"),
        None => "cannot be read".to_owned(),
    };
    let name = if path.as_os_str().is_empty() {
        format!("The program of process {}", peer.pid)
    } else {
        path.display().to_string()
    };
    session.note(format!("{name} {problem}, so nothing in it was hooked."));
    None
}
