//! What a controller asks the agent to do.

use core::ops::Range;

use crate::Cursor;

/// How the library calls the agent. It carries out a [`Command`], and gives the length of the whole
/// reply, which may be more than `reply` had room for. `descriptor` is borrowed, or negative.
pub type Execute =
    unsafe extern "C" fn(command: *const u64, len: usize, descriptor: i32, reply: *mut u64, room: usize) -> usize;

/// A command that a tracer has put in the process's memory. The agent's ELF entry point takes it.
#[derive(Debug)]
#[repr(C)]
pub struct Injected {
    /// Which protocol the tracer speaks. The agent does nothing unless it is [`Injected::VERSION`].
    pub version: u64,
    /// The address and length of the command.
    pub command: [u64; 2],
    /// The address and length of the room for the reply.
    pub reply: [u64; 2],
    /// The length of the whole reply, for the agent to set.
    pub needed: u64,
}

impl Injected {
    /// It changes together with the name of the agent's export.
    pub const VERSION: u64 = 2;
}

/// The bits of a recording's options.
pub mod recording_options {
    /// Time calls with the CPU's counter, rather than the monotonic clock.
    pub const COUNTER: u64 = 1;
    /// Make no system call in a hook.
    pub const NO_SYSCALLS: u64 = 1 << 1;
    /// Keep no description of a frame.
    pub const NO_ARGUMENTS: u64 = 1 << 2;
    /// Time calls from code without unwind information too.
    pub const ANY_CALLER: u64 = 1 << 3;
    /// The process is in a PID namespace that its controller is not in.
    pub const FOREIGN_IDS: u64 = 1 << 4;
    /// The recording is a supervisor's: it takes the program's frames, and a process has at most one such.
    pub const SUPERVISED: u64 = 1 << 5;
    /// Load the agent into the programs that this one executes.
    pub const FOLLOW_EXEC: u64 = 1 << 6;
    /// The recording may have callbacks.
    pub const CALLBACKS: u64 = 1 << 7;
    /// The recording slot is that of [`Command::OpenListeners`](super::Command::OpenListeners).
    pub const LISTENERS: u64 = 1 << 8;
    /// Make none of the system calls that tell what a descriptor is, or whether a mutex is held.
    pub const NO_QUESTIONS: u64 = 1 << 12;
}

/// A request to the agent. Its reply is empty unless it says otherwise, and is never longer than the command or two
/// words, except for [`Command::Sites`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command<'a> {
    /// Starts recording into the memory of the descriptor. See [`crate::OpenFailure`] for the reply.
    OpenRecording {
        /// The size of that memory.
        size: u64,
        /// See [`recording_options`].
        options: u64,
    },
    /// Gives listeners a recording slot, unless they have one. It replies as [`Command::OpenRecording`] does.
    OpenListeners,
    /// Stops a recording. Calls in flight return as usual.
    CloseRecording {
        /// Where the recording runs.
        recording_slot: u64,
    },
    /// Gives a recording a recipe.
    Recipe {
        /// Where the recording runs.
        recording_slot: u64,
        /// The recipe's number.
        number: u64,
        /// See [`crate::recipe`].
        words: &'a [u64],
    },
    /// Adds hooks to one module. Replies with a [`crate::Failure`] for each.
    Install {
        /// Where the recording runs that times them.
        recording_slot: u64,
        /// The module's load bias.
        bias: u64,
        /// The addresses that it occupies.
        span: Range<u64>,
        /// Whether the agent writes the code, which needs that no thread runs in the module. Otherwise the controller
        /// does, from what [`Command::Sites`] gives.
        patch: bool,
        /// A list of [`crate::Hook`]s, in order of address.
        hooks: &'a [u64],
    },
    /// Runs IFUNC resolvers. Replies with their choices.
    Resolve {
        /// Their addresses.
        resolvers: &'a [u64],
    },
    /// Replies with a list of [`crate::SiteRecord`]s.
    Sites,
    /// Replies with the slot of the supervisor's recording and that supervisor's socket, if there is one.
    Supervisor,
    /// Says who supervises from now on.
    Supervise {
        /// A [`crate::Contact`], or zeros for none that can be reached.
        contact: [u64; 5],
        /// That supervisor's name for the modules that the process has now.
        image: u64,
    },
    /// Ends a recording's use of every site, so that its code can be restored before it is closed.
    Withdraw {
        /// Where the recording runs.
        recording_slot: u64,
    },
    /// Makes a pair of sockets, over which the next [`Command::OpenRecording`] gets its descriptor. Replies with the
    /// number of the end to send it on.
    OpenDescriptorChannel,
    /// Adds a listener to a site of the listeners' recording, or removes it. Replies with whether there is such a site.
    Listen {
        /// The function's address.
        entry: u64,
        /// The address of an [`crate::Attachment`].
        attachment: u64,
        /// Whether to add it.
        is_added: bool,
    },
    /// Changes what runs instead of a function. Replies with the address of the original, unless it was not `old`.
    Replace {
        /// The function's address.
        entry: u64,
        /// What runs now, or zero for the function itself.
        old: u64,
        /// What is to run.
        new: u64,
    },
    /// Waits until no thread is still in a callback of this recording. Replies with whether that happened.
    Quiesce {
        /// Where the recording runs.
        recording_slot: u64,
        /// Whether to call none of its callbacks ever again.
        mute: bool,
    },
    /// Replies with a built-in sampler's reading for the calling thread, if it has one.
    Sample {
        /// A [`crate::recipe::Sampler`].
        sampler: u64,
        /// What it needs.
        argument: u64,
    },
    /// Tells copies of the library that their global frames are wanted.
    Announce {
        /// The addresses of their host slots.
        slots: &'a [u64],
    },
    /// Says that every change to the address space passes a [`crate::Probe::Remap`], until modules come or go.
    RememberPages {
        /// The start and end of each file that was mapped before those probes were set, other than modules.
        files: &'a [u64],
    },
    /// Says that a wait for a condition variable at one of these addresses is always part of a thread's work.
    NeverIdle {
        /// They replace any earlier ones.
        span: Range<u64>,
    },
    /// Times Python functions in the supervisor's recording, until that is withdrawn.
    HookPython {
        /// Whether the interpreter may have started. If not, its module need not have been relocated yet.
        is_running: bool,
        /// See [`crate::python::Plan`].
        plan: &'a [u64],
    },
}

impl<'a> Command<'a> {
    /// Appends it to a message.
    pub fn write(&self, out: &mut impl Extend<u64>) {
        let mut put = |head: &[u64], rest: &[u64]| out.extend(head.iter().chain(rest).copied());
        match *self {
            Self::OpenRecording { size, options } => put(&[0, size, options], &[]),
            Self::CloseRecording { recording_slot } => put(&[1, recording_slot], &[]),
            Self::Recipe { recording_slot, number, words } => put(&[2, recording_slot, number], words),
            Self::Install { recording_slot, bias, ref span, patch, hooks } => {
                put(&[3, recording_slot, bias, span.start, span.end, patch.into()], hooks);
            }
            Self::Resolve { resolvers } => put(&[4], resolvers),
            Self::Sites => put(&[5], &[]),
            Self::Supervisor => put(&[12], &[]),
            Self::Supervise { ref contact, image } => put(&[13, image], contact),
            Self::Withdraw { recording_slot } => put(&[14, recording_slot], &[]),
            Self::OpenListeners => put(&[15], &[]),
            Self::OpenDescriptorChannel => put(&[16], &[]),
            Self::Listen { entry, attachment, is_added } => put(&[8, entry, attachment, is_added.into()], &[]),
            Self::Replace { entry, old, new } => put(&[9, entry, old, new], &[]),
            Self::Quiesce { recording_slot, mute } => put(&[10, recording_slot, mute.into()], &[]),
            Self::Sample { sampler, argument } => put(&[11, sampler, argument], &[]),
            Self::Announce { slots } => put(&[7], slots),
            Self::RememberPages { files } => put(&[6], files),
            Self::NeverIdle { ref span } => put(&[32, span.start, span.end], &[]),
            Self::HookPython { is_running, plan } => put(&[17, is_running.into()], plan),
        }
    }

    /// Reads one back.
    pub fn read(words: &'a [u64]) -> Option<Self> {
        let mut cursor = Cursor(words);
        Some(match cursor.word()? {
            0 => Self::OpenRecording { size: cursor.word()?, options: cursor.word()? },
            1 => Self::CloseRecording { recording_slot: cursor.word()? },
            2 => Self::Recipe { recording_slot: cursor.word()?, number: cursor.word()?, words: cursor.0 },
            3 => {
                let [recording_slot, bias, start, end, patch] = cursor.array()?;
                Self::Install { recording_slot, bias, span: start..end, patch: patch != 0, hooks: cursor.0 }
            }
            4 => Self::Resolve { resolvers: cursor.0 },
            5 => Self::Sites,
            6 => Self::RememberPages { files: cursor.0 },
            7 => Self::Announce { slots: cursor.0 },
            8 => Self::Listen { entry: cursor.word()?, attachment: cursor.word()?, is_added: cursor.word()? != 0 },
            9 => Self::Replace { entry: cursor.word()?, old: cursor.word()?, new: cursor.word()? },
            10 => Self::Quiesce { recording_slot: cursor.word()?, mute: cursor.word()? != 0 },
            11 => Self::Sample { sampler: cursor.word()?, argument: cursor.word()? },
            12 => Self::Supervisor,
            13 => Self::Supervise { image: cursor.word()?, contact: cursor.array()? },
            14 => Self::Withdraw { recording_slot: cursor.word()? },
            15 => Self::OpenListeners,
            16 => Self::OpenDescriptorChannel,
            32 => Self::NeverIdle { span: cursor.word()?..cursor.word()? },
            17 => Self::HookPython { is_running: cursor.word()? != 0, plan: cursor.0 },
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::Command;

    const ALL: [Command; 19] = [
        Command::HookPython { is_running: true, plan: &[1, 2] },
        Command::OpenListeners,
        Command::OpenRecording { size: 1, options: 2 },
        Command::CloseRecording { recording_slot: 3 },
        Command::Recipe { recording_slot: 1, number: 2, words: &[3, 4] },
        Command::Install { recording_slot: 1, bias: 2, span: 3..4, patch: true, hooks: &[5, 6] },
        Command::Resolve { resolvers: &[1, 2] },
        Command::Sites,
        Command::Supervisor,
        Command::Supervise { contact: [1, 2, 3, 4, 5], image: 6 },
        Command::Withdraw { recording_slot: 1 },
        Command::OpenDescriptorChannel,
        Command::Listen { entry: 1, attachment: 2, is_added: true },
        Command::Replace { entry: 1, old: 2, new: 3 },
        Command::Quiesce { recording_slot: 2, mute: true },
        Command::Sample { sampler: 1, argument: 2 },
        Command::Announce { slots: &[1] },
        Command::RememberPages { files: &[1, 2] },
        Command::NeverIdle { span: 1..2 },
    ];

    #[test]
    fn every_command_is_read_as_it_was_written() {
        for command in ALL {
            let mut words = Vec::new();
            command.write(&mut words);
            assert_eq!(Command::read(&words), Some(command));
        }
    }

    #[test]
    fn a_command_that_is_cut_short_is_refused() {
        let mut words = Vec::new();
        Command::Replace { entry: 1, old: 2, new: 3 }.write(&mut words);
        assert_eq!(Command::read(&words[..3]), None);
    }

    #[test]
    fn an_unknown_command_is_refused() {
        assert_eq!(Command::read(&[999]), None);
    }
}
