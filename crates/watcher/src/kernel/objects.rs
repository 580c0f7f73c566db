//! What a blocked system call is on: a file, a peer or another process.

use std::collections::HashMap;
use std::fs;
use std::hash::{Hash, Hasher};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread;

use super::ids::ThreadId;
use super::memory::{self, read_words};
use super::sockets;
use super::thread::SystemCall;

/// The calls whose first argument is the descriptor that they block on.
const ON_DESCRIPTOR: &str = "read write pread64 pwrite64 readv writev preadv pwritev preadv2 pwritev2 recvfrom recvmsg \
    recvmmsg sendto sendmsg sendmmsg accept accept4 connect sendfile fsync fdatasync syncfs sync_file_range flock fcntl \
    ftruncate fallocate getdents64 ioctl close fstat readahead fadvise64";
/// The calls whose first argument is a path.
const ON_PATH: &str = "open creat stat lstat access unlink rename mkdir rmdir truncate readlink statfs";
/// The calls whose second argument is.
const ON_PATH_AT: &str = "openat openat2 newfstatat statx faccessat faccessat2 unlinkat renameat renameat2 mkdirat";

const MOST_NAMES: usize = 4096;
const MOST_QUEUED_SOCKETS: usize = 64;

/// An object's name, which for a socket arrives a little later. Two are equal if they are of one object.
#[derive(Clone, Debug)]
pub struct Name(Arc<OnceLock<String>>);

impl Name {
    pub fn text(&self) -> &str {
        self.0.get().map_or("", String::as_str)
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

/// A socket whose peer is to be looked up.
struct Lookup {
    thread: ThreadId,
    descriptor: i32,
    inode: u64,
    name: Name,
}

#[derive(Default)]
pub struct Objects {
    /// By what the kernel calls them.
    names: HashMap<String, Name>,
    /// The tables of sockets can take long to read, so another thread does that.
    lookups: Option<SyncSender<Lookup>>,
}

impl Objects {
    pub fn name(&mut self, thread: ThreadId, call: &SystemCall) -> Option<Name> {
        let is_among = |names: &str| names.split_whitespace().any(|name| name == call.name);
        let [first, second, ..] = call.arguments;
        let text = match call.name {
            "poll" | "ppoll" if second as u32 == 1 => {
                let [entry] = read_words(thread, first)?;
                return self.of_descriptor(thread, i32::from_ne_bytes(*entry.to_ne_bytes().first_chunk()?));
            }
            "select" | "pselect6" => return self.of_descriptor(thread, only_selected(thread, call)?),
            "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => {
                return self.of_descriptor(thread, only_polled(thread, first as i32)?);
            }
            "wait4" if first as i32 > 0 => format!("process {}", first as i32),
            _ if is_among(ON_DESCRIPTOR) => return self.of_descriptor(thread, first as i32),
            _ if is_among(ON_PATH) => path_at(thread, first)?,
            _ if is_among(ON_PATH_AT) => path_at(thread, second)?,
            _ => return None,
        };
        Some(self.named(text.clone(), text))
    }

    fn of_descriptor(&mut self, thread: ThreadId, descriptor: i32) -> Option<Name> {
        let link = fs::read_link(thread.path(&format!("fd/{descriptor}"))).ok()?.to_string_lossy().into_owned();
        let Some(inode) = link.strip_prefix("socket:[").and_then(|rest| rest.strip_suffix(']')?.parse().ok()) else {
            let text = if link.starts_with("pipe:") { "a pipe" } else { link.trim_start_matches("anon_inode:") };
            return Some(self.named(link.clone(), text.to_owned()));
        };
        if let Some(name) = self.names.get(&link) {
            return Some(name.clone());
        }
        let name = Name(Arc::default());
        let lookup = Lookup { thread, descriptor, inode, name: name.clone() };
        self.lookups.get_or_insert_with(start_lookups).try_send(lookup).ok()?;
        self.remember(link, name.clone());
        Some(name)
    }

    fn named(&mut self, key: String, text: String) -> Name {
        self.names.get(&key).cloned().unwrap_or_else(|| {
            let name = Name(Arc::new(text.into()));
            self.remember(key, name.clone());
            name
        })
    }

    fn remember(&mut self, key: String, name: Name) {
        if self.names.len() >= MOST_NAMES {
            self.names.clear();
        }
        self.names.insert(key, name);
    }
}

fn start_lookups() -> SyncSender<Lookup> {
    /// After a lookup the thread pauses for this many times as long, which bounds its share of a CPU.
    const PAUSE_FACTOR: u32 = 50;
    let (sender, lookups) = sync_channel::<Lookup>(MOST_QUEUED_SOCKETS);
    let serve = move || {
        for Lookup { thread, descriptor, inode, name } in lookups {
            let began = super::rest::own_cpu_time();
            name.0.get_or_init(|| sockets::peer(thread, descriptor, inode).unwrap_or_else(|| "a socket".to_owned()));
            thread::sleep(super::rest::own_cpu_time().saturating_sub(began) * PAUSE_FACTOR);
        }
    };
    // Without the thread, the receiver is dropped and sockets go unnamed.
    let _ = thread::Builder::new().name("slowcall-peers".into()).spawn(serve);
    sender
}

fn path_at(thread: ThreadId, address: u64) -> Option<String> {
    const LONGEST: usize = 256;
    let path = memory::read_string(thread, address, LONGEST)?;
    Some(String::from_utf8_lossy(&path).into_owned()).filter(|path| !path.is_empty())
}

/// The descriptor that a `select` waits for, if there is just one.
fn only_selected(thread: ThreadId, call: &SystemCall) -> Option<i32> {
    let [count, reading, writing, ..] = call.arguments;
    let mut bits = vec![0u8; (count as u32 as usize).min(libc::FD_SETSIZE).div_ceil(8)];
    let mut found = Vec::new();
    for set in [reading, writing].into_iter().filter(|&set| set != 0) {
        let len = memory::read(thread, set, &mut bits);
        found.extend((0..(len * 8).min(count as usize)).filter(|bit| bits[bit / 8] >> (bit % 8) & 1 != 0));
    }
    found.dedup();
    let &[only] = &found[..] else { return None };
    Some(only as i32)
}

/// The descriptor that an epoll instance watches, if there is just one.
fn only_polled(thread: ThreadId, epoll: i32) -> Option<i32> {
    // The kernel lists the whole set under the instance's lock, which would hold up a server with many connections.
    const MOST_DESCRIPTORS: u64 = 64;
    let open = fs::metadata(thread.path("fd")).ok()?.len();
    if !(1..=MOST_DESCRIPTORS).contains(&open) {
        return None;
    }
    let about = fs::read_to_string(thread.path(&format!("fdinfo/{epoll}"))).ok()?;
    let mut watched = about.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next());
    let only = watched.next()?.parse().ok();
    only.filter(|_| watched.next().is_none())
}
