//! The one way to the agent, which this process shares with every other copy of slowcall in it.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use slowcall_control::{Agent, Hooker, Image, Installation, Loaded, Occasion, Placed, Recording, Request, Spec};
use slowcall_process::{LocalAgent, own_image};
use slowcall_protocol::{Command, OpenFailure, recording_options};
use slowcall_record::Recorder;

use super::Error;

/// The modules that have their probes.
static PROBED: Mutex<Vec<Loaded>> = Mutex::new(Vec::new());

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first word of the agent's reply.
pub(super) fn ask(command: Command) -> Option<u64> {
    LocalAgent::get().ok()?.ask(&command)
}

/// The agent's slot for one recording, with what has been hooked for it.
#[derive(Debug)]
pub(super) struct RecordingSlot {
    pub hooker: Hooker,
    number: u64,
}

impl RecordingSlot {
    pub fn open(recording: &Recording) -> Result<Self, Error> {
        Self::new(recording.open_in_agent(&mut LocalAgent::get()?, recording_options::CALLBACKS))
    }

    /// The one that all listeners share. Nothing is recorded there, and it is never closed.
    pub fn for_listeners() -> Result<&'static Self, Error> {
        static SLOT: Mutex<Option<&RecordingSlot>> = Mutex::new(None);
        let mut slot = lock(&SLOT);
        if let Some(slot) = *slot {
            return Ok(slot);
        }
        let reply = LocalAgent::get()?.execute(&Command::OpenListeners, None)?;
        let opened = Self::new(OpenFailure::read_reply(&reply).map_err(io::Error::other))?;
        Ok(*slot.insert(Box::leak(Box::new(opened))))
    }

    fn new(opened: io::Result<u64>) -> Result<Self, Error> {
        let number = opened.map_err(for_library_user)?;
        // The program's frames are the library's own business.
        Ok(Self { hooker: Hooker::new(Spec { frames: false, ..Spec::default() }), number })
    }

    /// Waits for the callbacks that are running to end, and says whether they did. If not, what they use must never
    /// be freed.
    pub fn wait_for_callbacks(&self) -> bool {
        ask(Command::Quiesce { recording_slot: self.number, mute: false }) == Some(1)
    }

    /// Keeps any more callbacks from starting, and then does as [`Self::wait_for_callbacks`].
    pub fn end_callbacks(&self) -> bool {
        ask(Command::Quiesce { recording_slot: self.number, mute: true }) == Some(1)
    }

    pub fn close(&self) {
        ask(Command::CloseRecording { recording_slot: self.number });
    }
}

/// A failure to open a recording, with a remedy that a program has.
fn for_library_user(error: io::Error) -> io::Error {
    io::Error::other(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(OpenFailure::NoFreeSlot) => "this process has as many profilers as it can; drop one".into(),
        Some(OpenFailure::OutOfMemory) => "this process could not map memory for its hooks; raise `ulimit -v`".into(),
        _ => format!("this process can't be hooked: {error}"),
    })
}

/// The run-time addresses at which a function was hooked, of which there is at least one, or why it was not.
pub(super) type Outcome = Result<Vec<u64>, Error>;

/// One change of hooks. Only one is made at a time.
pub(super) struct Change {
    probed: MutexGuard<'static, Vec<Loaded>>,
    pub image: Image,
}

impl Change {
    pub fn begin() -> Self {
        let mut probed = lock(&PROBED);
        let image = own_image();
        probed.retain(|loaded| image.0.contains(loaded));
        Self { probed, image }
    }

    /// Hooks all the functions at once, and gives the outcome for each.
    pub fn hook(
        mut self,
        slot: &RecordingSlot,
        recorder: Option<&Recorder>,
        requests: &[Request],
    ) -> Result<Vec<Outcome>, Error> {
        let installation = Installation {
            image: &self.image,
            installed: &self.probed,
            requests,
            recording_slot: slot.number,
            recorder,
        };
        let placed = slot.hooker.install(Occasion::Running(&mut LocalAgent::get()?), installation)?;
        *self.probed = self.image.0;
        Ok(requests.iter().zip(placed).map(|(request, placed)| outcome(request, placed)).collect())
    }
}

fn outcome(request: &Request, placed: Placed) -> Outcome {
    if !placed.addresses.is_empty() {
        return Ok(placed.addresses);
    }
    let unexplained = || "it must see its real return address, or its code is the kernel's".into();
    Err(Error::CannotHook {
        function: request.function.name.clone(),
        reason: placed.refusal.unwrap_or_else(unexplained),
    })
}
