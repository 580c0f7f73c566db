//! Who supervises this process, if anyone does.

use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicU8, AtomicU64};

use slowcall_protocol::Contact;

use super::recording::RecordingHandle;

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

pub fn set_image(image: u64) {
    IMAGE.store(image, Release);
}

/// Keeps the first path that fits.
pub fn set_agent_path(path: &[u8]) {
    if AGENT_PATH[0].load(Acquire) == 0 && path.len() < AGENT_PATH.len() {
        AGENT_PATH.iter().zip(path).for_each(|(place, &byte)| place.store(byte, Release));
    }
}

/// The path that the last greeting gave, or an empty one.
pub fn agent_path() -> *const libc::c_char {
    AGENT_PATH.as_ptr().cast()
}

/// Changes the count of libraries and programs that went unhooked for want of system calls.
pub fn count_left_out(change: i32) {
    if let Some((_, handle)) = RecordingHandle::supervised() {
        handle.recorder.header().left_out_for_syscalls.add_shared(change.cast_unsigned());
    }
}
