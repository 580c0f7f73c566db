//! The one way to the agent, which this process shares with every other copy of slowcall in it.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use slowcall_control::{Agent, Hooker, Image, Installation, Loaded, Recording, Use};
use slowcall_process::{LocalAgent, own_image};
use slowcall_protocol::Command;
use slowcall_symbols::Function;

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

/// A recording that the agent writes to.
#[derive(Debug)]
pub(super) struct AgentRecording {
    pub recording: Recording,
    pub hooker: Hooker,
    pub number: u64,
}

impl AgentRecording {
    pub fn open(settings: slowcall_record::Settings, options: u64) -> Result<Self, Error> {
        let (mut agent, recording) = (LocalAgent::get()?, Recording::new(settings)?);
        let number = recording.open_in_agent(&mut agent, options | slowcall_protocol::recording_options::CALLBACKS);
        let number = number.map_err(|_| io::Error::other("this process has as many profilers as it can; drop one"))?;
        Ok(Self { recording, hooker: Hooker::new(slowcall_control::Spec::default()), number })
    }

    /// Waits for the callbacks that are running to end. If they don't, what they use must never be freed.
    pub fn quiesce(&self, mute: bool) -> bool {
        ask(Command::Quiesce { recording_slot: self.number, mute }) == Some(1)
    }
}

/// One change of hooks. Only one is made at a time.
pub(super) struct Change {
    probed: MutexGuard<'static, Vec<Loaded>>,
    /// Those that have their probes come first.
    pub image: Image,
}

impl Change {
    pub fn begin() -> Self {
        let (mut probed, mut image) = (lock(&PROBED), own_image());
        probed.retain(|loaded| image.0.contains(loaded));
        image.0.sort_by_key(|loaded| !probed.contains(loaded));
        Self { probed, image }
    }

    /// Hooks all the functions at once, and gives the addresses of each.
    pub fn hook(
        mut self,
        recording_slot: &AgentRecording,
        functions: &[(usize, Function, Use)],
    ) -> Result<Vec<Result<Vec<u64>, Error>>, Error> {
        let mut agent = LocalAgent::get()?;
        let at = Installation {
            image: &self.image,
            first_new: self.probed.len(),
            recording_slot: recording_slot.number,
            are_relocated: true,
            patch: false,
        };
        let placed = recording_slot.hooker.install_custom(
            &mut agent as &mut dyn Agent,
            recording_slot.recording.recorder(),
            at,
            functions,
        )?;
        agent.patch()?;
        self.probed.clone_from(&self.image.0);
        let outcome = |(placed, (_, function, _)): (slowcall_control::Placed, &(usize, Function, Use))| {
            let reason = placed
                .refusal
                .unwrap_or_else(|| "it must see its real return address, or its code is the kernel's".into());
            let refusal = Error::CannotHook { function: function.name.clone(), reason };
            if placed.addresses.is_empty() { Err(refusal) } else { Ok(placed.addresses) }
        };
        Ok(placed.into_iter().zip(functions).map(outcome).collect())
    }
}
