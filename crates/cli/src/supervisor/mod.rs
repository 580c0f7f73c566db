//! Answers the agents of all the processes of one recording.

mod connection;
mod conversation;

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use slowcall_protocol::Contact;

use self::connection::{Connection, Outbox};
pub use self::conversation::first_library;
use crate::session::Session;

/// An agent gives up after five times this without a word.
const HEARTBEAT: Duration = Duration::from_millis(300);
/// Strangers can connect too, and get no more threads than this.
const MOST_UNPROVEN: usize = 512;

static HAS_LATE_CALLER: AtomicBool = AtomicBool::new(false);

/// Whether an agent has called since the session ended, as one does that is about to execute a program.
pub fn has_late_caller() -> bool {
    HAS_LATE_CALLER.load(Ordering::Relaxed)
}

/// A socket that exists only for as long as this process does.
pub struct Supervisor {
    pub contact: Contact,
    pub agent: File,
    listener: UnixListener,
    /// Connections that have not given the secret yet.
    unproven: AtomicUsize,
    waiting: Mutex<Vec<Weak<Outbox>>>,
}

impl Supervisor {
    /// Opens the socket. Agents can connect at once, and are answered after [`Supervisor::serve`].
    pub fn new() -> Result<Self> {
        let mut random = [0; 40];
        File::open("/dev/urandom")
            .and_then(|mut file| file.read_exact(&mut random))
            .context("cannot read /dev/urandom")?;
        let contact =
            Contact::from_words(std::array::from_fn(|index| u64::from_ne_bytes(random.as_chunks().0[index]) | 1));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(contact.socket_name())?);
        Ok(Self {
            contact,
            agent: slowcall_control::agent_file().context("cannot make a file in memory for the agent")?,
            listener: listener.context("cannot open a socket for the agent")?,
            unproven: AtomicUsize::new(0),
            waiting: Mutex::default(),
        })
    }

    fn agent_path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.agent.as_raw_fd())
    }

    /// Answers agents from now on, each on a thread of its own.
    pub fn serve(self, session: &Arc<Session>) -> Result<()> {
        let (supervisor, session) = (Arc::new(self), Arc::downgrade(session));
        let beating = Arc::clone(&supervisor);
        thread::Builder::new().spawn(move || {
            loop {
                let Ok((stream, _)) = supervisor.listener.accept() else {
                    thread::sleep(HEARTBEAT / 10);
                    continue;
                };
                if supervisor.unproven.load(Ordering::Relaxed) < MOST_UNPROVEN {
                    let (supervisor, session) = (Arc::clone(&supervisor), Weak::clone(&session));
                    drop(thread::Builder::new().spawn(move || supervisor.talk(Connection::new(stream), &session)));
                }
            }
        })?;
        thread::Builder::new().spawn(move || {
            loop {
                thread::sleep(HEARTBEAT);
                let mut waiting = beating.waiting.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
                waiting.retain(|outbox| outbox.upgrade().inspect(|outbox| outbox.beat()).is_some());
            }
        })?;
        Ok(())
    }

    fn talk(&self, mut connection: Connection, session: &Weak<Session>) {
        self.unproven.fetch_add(1, Ordering::Relaxed);
        let peer = connection.greeting(&self.contact);
        self.unproven.fetch_sub(1, Ordering::Relaxed);
        let Ok(peer) = peer else { return };
        let Some(session) = session.upgrade() else { return HAS_LATE_CALLER.store(true, Ordering::Relaxed) };
        self.waiting.lock().unwrap_or_else(std::sync::PoisonError::into_inner).push(connection.outbox());
        // A process that dies halfway is no fault of anyone's.
        let _ = conversation::hold(self, &session, &mut connection, peer);
    }
}
