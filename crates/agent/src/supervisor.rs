//! Tells the supervisor of the modules that come and go, and carries out what it answers.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicU8, AtomicU64};

use slowcall_intercept::sys::{self, Descriptor, Mapping};
use slowcall_protocol::{Builder, Contact, Order, Request};

use crate::link::Link;
use crate::modules::{self, Change};
use crate::process::Control;
use crate::recording::Share;
use crate::{command, known_pages, restrictions, start};

static CONTACT: [AtomicU64; 5] = [const { AtomicU64::new(0) }; 5];
static IMAGE: AtomicU64 = AtomicU64::new(0);
/// A C string by which debuggers can open the agent's file.
static AGENT_PATH: [AtomicU8; 64] = [const { AtomicU8::new(0) }; 64];

pub fn set_contact(contact: Contact, image: u64) {
    CONTACT.iter().zip(contact.to_words()).for_each(|(place, word)| place.store(word, Release));
    IMAGE.store(image, Release);
}

pub fn contact() -> Option<Contact> {
    Some(Contact::from_words(CONTACT.each_ref().map(|word| word.load(Acquire)))).filter(|contact| contact.socket != 0)
}

/// The supervisor's name for the modules that this process has now.
pub fn image() -> u64 {
    IMAGE.load(Acquire)
}

/// Opens a conversation, unless the supervisor is gone, silent or not who it should be.
pub fn connect() -> Option<Link> {
    let contact = contact()?;
    let header = Share::supervised().map(|(_, share)| share);
    let header = header.as_ref().map(|share| share.recorder.header());
    let mut link = None;
    if header.is_none_or(|header| header.supervisor_silent.get() == 0) {
        link = Link::connect(&contact.socket_name());
    }
    let is_welcome = link.as_mut().and_then(|link| greet(link, &contact)).is_some();
    if let Some(header) = header.filter(|_| !is_welcome) {
        header.supervisor_missed.add_shared(1);
        if link.as_ref().is_some_and(|link| link.timed_out) {
            header.supervisor_silent.set(1);
        }
    }
    link.filter(|_| is_welcome)
}

fn greet(link: &mut Link, contact: &Contact) -> Option<()> {
    link.request(Request::Greeting { secret: contact.agent_secret, pid: sys::pid().into() }, None)?;
    let (Order::Welcome { secret, agent_path }, _) = link.receive()? else { return None };
    if secret != contact.supervisor_secret {
        return None;
    }
    if AGENT_PATH[0].load(Acquire) == 0 && agent_path.len() < AGENT_PATH.len() {
        AGENT_PATH.iter().zip(agent_path).for_each(|(place, &byte)| place.store(byte, Release));
    }
    Some(())
}

/// The path that the last greeting gave, or an empty one.
pub fn agent_path() -> *const libc::c_char {
    AGENT_PATH.as_ptr().cast()
}

/// Brings the table of modules up to date, and has the supervisor hook the new ones. The loader's lock must be held.
pub fn report_modules() {
    let control = Control::lock();
    // The loader maps and unmaps by itself, and a new module may make system calls of its own.
    known_pages::switch(false);
    // Outer `None`: not needed so far. Inner `None`: tried and failed.
    let mut conversation: Option<Option<Link>> = None;
    modules::rescan(&control, |change| {
        let link = conversation.get_or_insert_with(|| restrictions::may_hook_library().then(connect).flatten());
        if link.as_mut().and_then(|link| report(link, change)).is_none() {
            *link = None;
        }
    });
    if let Some(Some(mut link)) = conversation {
        serve(&control, &mut link);
    }
}

fn report(link: &mut Link, change: Change) -> Option<()> {
    match change {
        Change::Unloaded { bias } => link.request(Request::Unloaded { bias }, None),
        Change::Loaded { bias, path } => {
            let file = Descriptor::open(if path.is_empty() { start::program_path() } else { path }, libc::O_RDONLY);
            link.request(Request::Loaded { bias, path: CStr::to_bytes(path) }, file.as_ref().ok())
        }
    }
}

fn serve(control: &Control, link: &mut Link) -> Option<()> {
    link.request(Request::Changed { image: image() }, None)?;
    loop {
        match link.receive()? {
            (Order::Command(words), file) => {
                let mut pages = Mapping::zeroed(size_of_val(words) + size_of::<u64>()).ok()?;
                // SAFETY: the pages are private and writable.
                let message = unsafe { pages.words() };
                let (count, room) = message.split_first_mut()?;
                let mut reply = Builder::new(room);
                command::execute(control, words, file.as_ref(), &mut reply);
                let len = reply.needed();
                *count = len as u64;
                link.send(message.get(..=len)?)?;
            }
            (Order::Done { image }, _) => {
                IMAGE.store(image, Release);
                return Some(());
            }
            _ => return None,
        }
    }
}
