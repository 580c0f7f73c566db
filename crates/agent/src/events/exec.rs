//! Follows a process into the program that it executes.
//!
//! The agent makes the system call itself, with two more environment entries. If that fails or is not wanted, the
//! hooked function runs as it would have, so its result and `errno` are its own.

use core::ffi::CStr;
use core::fmt::{self, Write};

use slowcall_intercept::sys::{self, Descriptor, Mapping, PAGE};
use slowcall_protocol::{CONTACT_VARIABLE, Contact, Order, Request, recording_options};
use slowcall_record::layout::block_flags::EXECUTING;

use super::probes::Caller;
use crate::commands::conversation;
use crate::os::connection::Connection;
use crate::os::restrictions;
use crate::stalls;
use crate::state::recording::RecordingHandle;
use crate::state::supervisor;
use crate::state::thread::Thread;

const PRELOAD: &[u8] = b"LD_PRELOAD=";

/// The arguments of `execveat`.
pub struct Exec {
    pub directory: usize,
    pub path: usize,
    pub arguments: usize,
    pub environment: usize,
    pub flags: usize,
}

pub fn follow(exec: &Exec, slot: usize, caller: Caller) {
    let thread = Thread::current();
    let is_vfork_child = caller == Caller::VforkChild;
    let mark = |is_executing: bool| {
        let Some(mut guard) = (!is_vfork_child).then(|| thread.lock_writers(slot)).flatten() else { return };
        guard.each(|context| {
            let block = context.writer.block();
            // A block that has ended without this flag is free for another process to take.
            if is_executing {
                block.flags.set(block.flags.get() | EXECUTING);
                block.ended.set(context.recording.now());
            } else {
                block.ended.set(0);
                block.flags.set(block.flags.get() & !EXECUTING);
            }
        });
    };
    let follows = RecordingHandle::supervised().is_some_and(|(_, handle)| handle.has(recording_options::FOLLOW_EXEC));
    let is_left_out = follows && !restrictions::may_follow_exec(stalls::is_on());
    let mut prepared = None;
    if follows && !is_left_out {
        // A search of `PATH` mostly names files that are not there.
        let Some(file) = exec.open_file() else { return };
        prepared = prepare(exec, &file, thread);
    }
    supervisor::count_left_out(is_left_out.into());
    if is_vfork_child {
        thread.expect_vfork_child(1);
    }
    mark(true);
    if let Some((environment, _agent)) = &prepared {
        exec.call(*environment);
    }
    drop(prepared);
    thread.free_exec_pages();
    // Only a failure comes back, and the hooked function would not tell of it.
    exec.call(exec.environment);
    mark(false);
    supervisor::count_left_out(-i32::from(is_left_out));
}

/// Asks the supervisor, and gives the new environment and the agent's file, which the new program inherits.
fn prepare(exec: &Exec, file: &Descriptor, thread: &Thread) -> Option<(usize, Descriptor)> {
    let contact = supervisor::contact()?;
    let entries = exec.entries()?;
    // SAFETY: the kernel has read the path, and `entries` has checked the start of each string.
    let text = |address: usize| unsafe { CStr::from_ptr(address as *const _) }.to_bytes();
    let texts = || entries.iter().map(|&entry| text(entry));
    // Another slowcall is about to profile that program, or the loader would not find the agent.
    let is_hindered = texts().any(|entry| entry.starts_with(CONTACT_VARIABLE.as_bytes()))
        || Descriptor::open(c"/proc/self/fd", libc::O_PATH).is_err();
    let mut connection = conversation::connect()?;
    connection.request(Request::Exec { path: text(exec.path), is_hindered }, Some(file))?;
    let (Order::Follow { first }, Some(agent)) = connection.receive()? else { return None };
    let theirs = texts().rev().find_map(|entry| entry.strip_prefix(PRELOAD)).unwrap_or_default();
    let environment = build_environment(entries, [theirs, first], &contact, &agent)?;
    drop::<Connection>(connection);
    // SAFETY: it clears close-on-exec on a descriptor of ours.
    unsafe { sys::call(libc::SYS_fcntl, [agent.number(), libc::F_SETFD as usize, 0]) }.ok()?;
    thread.free_exec_pages();
    let len = environment.size();
    let address = environment.leak();
    thread.exec_pages.set([address, len]);
    Some((address, agent))
}

fn build_environment(
    entries: &[usize],
    preloads: [&[u8]; 2],
    contact: &Contact,
    agent: &Descriptor,
) -> Option<Mapping> {
    let texts_at = (entries.len() + 3) * size_of::<usize>();
    let mut pages = Mapping::zeroed(texts_at + preloads[0].len() + preloads[1].len() + PAGE).ok()?;
    let first_text = pages.address() + texts_at;
    // SAFETY: the pages are private and writable.
    let (pointers, texts) = unsafe { pages.bytes() }.split_at_mut_checked(texts_at)?;
    let earlier = |out: &mut Text| {
        out.append(preloads[0]).and_then(|()| out.write_char(':')).and_then(|()| out.append(preloads[1]))
    };
    contact.write_environment(&mut Text(&mut *texts), agent.number() as i32, earlier).ok()?;
    let second_text = first_text + texts.iter().position(|&byte| byte == 0)? + 1;
    let all = entries.iter().copied().chain([first_text, second_text]);
    pointers.as_chunks_mut().0.iter_mut().zip(all).for_each(|(place, entry)| *place = entry.to_ne_bytes());
    Some(pages)
}

impl Exec {
    fn open_file(&self) -> Option<Descriptor> {
        // SAFETY: the first byte has been found readable.
        let is_empty = sys::is_readable(self.path) && unsafe { *(self.path as *const u8) } == 0;
        // SAFETY: either call only makes a new descriptor, which is ours. The kernel checks the path.
        unsafe {
            let number = if is_empty && self.flags & libc::AT_EMPTY_PATH as usize != 0 {
                sys::call(libc::SYS_fcntl, [self.directory, libc::F_DUPFD_CLOEXEC as usize, 0])
            } else {
                sys::call(libc::SYS_openat, [self.directory, self.path, (libc::O_PATH | libc::O_CLOEXEC) as usize])
            };
            number.ok().map(|number| Descriptor::own(number as i32))
        }
    }

    /// The addresses of the environment's entries, unless one is bad.
    fn entries(&self) -> Option<&[usize]> {
        if self.environment == 0 {
            return Some(&[]);
        }
        let first = self.environment as *const usize;
        let mut checked_pages = [0; 2];
        let mut is_readable = |kind: usize, address: usize| {
            core::mem::replace(&mut checked_pages[kind], address / PAGE + 1) == address / PAGE + 1
                || sys::is_readable(address)
        };
        for count in 0.. {
            let place = first.wrapping_add(count);
            // SAFETY: each word is read only after its page has been found readable.
            match (place.is_aligned() && is_readable(0, place as usize)).then(|| unsafe { *place })? {
                // SAFETY: as above.
                0 => return Some(unsafe { core::slice::from_raw_parts(first, count) }),
                entry if is_readable(1, entry) => {}
                _ => break,
            }
        }
        None
    }

    fn call(&self, environment: usize) {
        // SAFETY: it is the call that the program asked for. A filter may allow only the older system call.
        let _ = unsafe {
            if self.directory == libc::AT_FDCWD as usize && self.flags == 0 {
                sys::call_unchecked(libc::SYS_execve, [self.path, self.arguments, environment])
            } else {
                sys::call_unchecked(
                    libc::SYS_execveat,
                    [self.directory, self.path, self.arguments, environment, self.flags],
                )
            }
        };
    }
}

/// The unwritten rest of a buffer.
struct Text<'a>(&'a mut [u8]);

impl Text<'_> {
    fn append(&mut self, bytes: &[u8]) -> fmt::Result {
        self.0.split_off_mut(..bytes.len()).ok_or(fmt::Error)?.copy_from_slice(bytes);
        Ok(())
    }
}

impl Write for Text<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.append(text.as_bytes())
    }
}
