//! Tells the supervisor of the modules that come and go, and carries out what it answers.

use core::ffi::CStr;

use slowcall_intercept::sys::{self, Descriptor, Mapping};
use slowcall_protocol::{Builder, Contact, Order, Request};

use super::execute::execute;
use crate::os::connection::Connection;
use crate::os::process::ControlLock;
use crate::os::{known_pages, program, restrictions};
use crate::state::modules::{self, Change};
use crate::state::recording::RecordingHandle;
use crate::state::supervisor;

/// Opens a conversation, unless the supervisor is gone, silent or not who it should be.
pub fn connect() -> Option<Connection> {
    let contact = supervisor::contact()?;
    let header = RecordingHandle::supervised().map(|(_, handle)| handle);
    let header = header.as_ref().map(|handle| handle.recorder.header());
    let mut connection = None;
    if header.is_none_or(|header| header.supervisor_silent.get() == 0) {
        connection = Connection::connect(&contact.socket_name());
    }
    let is_welcome = connection.as_mut().and_then(|connection| greet(connection, &contact)).is_some();
    if let Some(header) = header.filter(|_| !is_welcome) {
        header.supervisor_missed.add_shared(1);
        if connection.as_ref().is_some_and(|connection| connection.timed_out) {
            header.supervisor_silent.set(1);
        }
    }
    connection.filter(|_| is_welcome)
}

fn greet(connection: &mut Connection, contact: &Contact) -> Option<()> {
    connection.request(Request::Greeting { secret: contact.agent_secret, pid: sys::pid().into() }, None)?;
    let (Order::Welcome { secret, agent_path }, _) = connection.receive()? else { return None };
    if secret != contact.supervisor_secret {
        return None;
    }
    supervisor::set_agent_path(agent_path);
    Some(())
}

/// Brings the table of modules up to date, and has the supervisor hook the new ones. The loader's lock must be held.
pub fn report_modules() {
    let control = ControlLock::take();
    // The loader maps and unmaps by itself, and a new module may make system calls of its own.
    known_pages::switch(false);
    if let Some((_, recording)) = RecordingHandle::supervised()
        && let Some(watch) = recording.recorder.watch()
    {
        watch.module_changes.add_shared(1);
    }
    let mut conversation = Conversation::NotNeeded;
    modules::rescan(&control, |change| {
        if matches!(conversation, Conversation::NotNeeded) {
            conversation = begin();
        }
        if let Conversation::Open(connection) = &mut conversation
            && report(connection, change).is_none()
        {
            conversation = Conversation::Failed;
        }
    });
    if let Conversation::Open(mut connection) = conversation {
        serve(&control, &mut connection);
    }
}

enum Conversation {
    NotNeeded,
    Open(Connection),
    Failed,
}

fn begin() -> Conversation {
    if !restrictions::may_hook_library() {
        supervisor::count_left_out(1);
        return Conversation::Failed;
    }
    connect().map_or(Conversation::Failed, Conversation::Open)
}

fn report(connection: &mut Connection, change: Change) -> Option<()> {
    match change {
        Change::Unloaded { bias } => connection.request(Request::Unloaded { bias }, None),
        Change::Loaded { bias, path } => {
            let file = Descriptor::open(if path.is_empty() { program::program_path() } else { path }, libc::O_RDONLY);
            connection.request(Request::Loaded { bias, path: CStr::to_bytes(path) }, file.as_ref().ok())
        }
    }
}

fn serve(control: &ControlLock, connection: &mut Connection) -> Option<()> {
    connection.request(Request::Changed { image: supervisor::image() }, None)?;
    loop {
        match connection.receive()? {
            (Order::Command(words), file) => {
                let mut pages = Mapping::zeroed(size_of_val(words) + size_of::<u64>()).ok()?;
                // SAFETY: the pages are private and writable.
                let message = unsafe { pages.words() };
                let (count, room) = message.split_first_mut()?;
                let mut reply = Builder::new(room);
                execute(control, words, file.as_ref(), &mut reply);
                let len = reply.needed();
                *count = len as u64;
                connection.send(message.get(..=len)?)?;
            }
            (Order::Done { image }, _) => {
                supervisor::set_image(image);
                return Some(());
            }
            _ => return None,
        }
    }
}
