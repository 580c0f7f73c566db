//! Starts programs with the agent in them, and answers the agents of all the processes of one recording.

mod admission;
mod connection;
mod conversation;
mod exec;
mod launch;
mod modules;

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use slowcall_protocol::Contact;

use self::admission::Admission;
use self::connection::{Connection, Outbox};
pub use self::launch::{Child, Executable};
use crate::session::Session;
use crate::shell::log;

/// An agent gives up after five times this without a word.
const HEARTBEAT: Duration = Duration::from_millis(300);
/// Strangers can connect too, and get no more threads than this.
const MOST_UNPROVEN: usize = 512;
const NO_AGENT_FILE: &str = "cannot make a file in memory for the agent";

/// A socket that exists only for as long as this process does.
pub struct Supervisor {
    pub contact: Contact,
    agent: File,
    listener: UnixListener,
    admission: Arc<Admission>,
    /// Connections that have not given the secret yet.
    unproven: AtomicUsize,
    /// The connections whose agents wait for an answer.
    waiting: Mutex<Vec<Weak<Outbox>>>,
    has_answered: AtomicBool,
    /// Whether connections have ever had to queue for want of descriptors.
    has_run_short: AtomicBool,
}

impl Supervisor {
    /// Opens the socket. Agents can connect at once, and are answered after [`Supervisor::serve`].
    pub fn new() -> Result<Self> {
        Self::with_agent(slowcall_control::agent_file())
    }

    /// The same, for [`Executable::launch`], whose child fills the agent's file.
    pub fn for_launch() -> Result<Self> {
        Self::with_agent(slowcall_control::empty_agent_file())
    }

    fn with_agent(agent: std::io::Result<File>) -> Result<Self> {
        let contact = random_contact().context("cannot read /dev/urandom")?;
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(contact.socket_name())?);
        Ok(Self {
            contact,
            agent: agent.context(NO_AGENT_FILE)?,
            listener: listener.context("cannot open a socket for the agent")?,
            admission: Arc::new(Admission::new()),
            unproven: AtomicUsize::new(0),
            waiting: Mutex::default(),
            has_answered: AtomicBool::new(false),
            has_run_short: AtomicBool::new(false),
        })
    }

    fn agent_path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.agent.as_raw_fd())
    }

    /// Answers agents from now on, each on a thread of its own.
    pub fn serve(self, session: &Arc<Session>) -> Result<Arc<Self>> {
        let supervisor = Arc::new(self);
        let session = Arc::downgrade(session);
        let accepting = Arc::clone(&supervisor);
        thread::Builder::new().spawn(move || accepting.accept_forever(&accepting.listener, &session))?;
        let beating = Arc::clone(&supervisor);
        thread::Builder::new().spawn(move || beating.beat_forever())?;
        Ok(supervisor)
    }

    /// Answers agents on one more socket, which has the same name in another network namespace.
    pub fn serve_also(self: &Arc<Self>, listener: UnixListener, session: &Arc<Session>) -> Result<()> {
        let accepting = Arc::clone(self);
        let session = Arc::downgrade(session);
        thread::Builder::new().spawn(move || accepting.accept_forever(&listener, &session))?;
        Ok(())
    }

    /// Whether the program has been let go, and no process is waiting for its hooks just now.
    pub fn is_settled(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed) && self.waiting().iter().all(|outbox| outbox.strong_count() == 0)
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Weak<Outbox>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn beat_forever(&self) {
        loop {
            thread::sleep(HEARTBEAT);
            let mut waiting = self.waiting();
            waiting.retain(|outbox| outbox.strong_count() > 0);
            for outbox in waiting.iter().filter_map(Weak::upgrade) {
                outbox.beat();
            }
        }
    }

    fn accept_forever(self: &Arc<Self>, listener: &UnixListener, session: &Weak<Session>) {
        loop {
            let (permit, was_full) = self.admission.admit();
            self.has_run_short.fetch_or(was_full, Ordering::Relaxed);
            let stream = match listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) => {
                    self.has_run_short.fetch_or(error.raw_os_error() == Some(libc::EMFILE), Ordering::Relaxed);
                    thread::sleep(HEARTBEAT / 10);
                    continue;
                }
            };
            if self.unproven.load(Ordering::Relaxed) < MOST_UNPROVEN {
                let supervisor = Arc::clone(self);
                let session = Weak::clone(session);
                drop(thread::Builder::new().spawn(move || {
                    supervisor.talk(Connection::new(stream), &session);
                    drop(permit);
                }));
            }
        }
    }

    fn talk(&self, mut connection: Connection, session: &Weak<Session>) {
        self.unproven.fetch_add(1, Ordering::Relaxed);
        let peer = connection.greeting(&self.contact);
        self.unproven.fetch_sub(1, Ordering::Relaxed);
        let peer = match peer {
            Ok(peer) => peer,
            Err(error) => return log::step(format_args!("refused a connection that gave no valid greeting: {error}")),
        };
        let Some(session) = session.upgrade() else { return };
        self.waiting().push(connection.outbox());
        let held = conversation::hold(self, &session, &mut connection, peer);
        self.has_answered.store(true, Ordering::Relaxed);
        let Err(error) = held else { return };
        log::step(format_args!("lost the connection to process {}: {error}", peer.pid));
        // With descriptors to spare, the cause is that the process died halfway, which needs no note.
        if error.raw_os_error() == Some(libc::EMFILE) || self.has_run_short.load(Ordering::Relaxed) {
            session.note(
                "Programs or libraries may have gone unhooked, because slowcall was short of descriptors; raise the \
                 limit on open files, `ulimit -n`."
                    .into(),
            );
        }
    }
}

fn random_contact() -> std::io::Result<Contact> {
    let mut random = [0; 40];
    File::open("/dev/urandom")?.read_exact(&mut random)?;
    let words = random.as_chunks().0;
    // A word of zero would mean that there is no contact.
    Ok(Contact::from_words(std::array::from_fn(|index| u64::from_ne_bytes(words[index]) | 1)))
}
