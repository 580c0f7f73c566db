//! What a controller asks the agent to do.

use core::ops::Range;

use crate::Cursor;

/// How the library calls the agent. It carries out a [`Command`], and gives the length of the whole
/// reply, which may be more than `reply` had room for. `descriptor` is borrowed, or negative.
pub type Execute =
    unsafe extern "C" fn(command: *const u64, len: usize, descriptor: i32, reply: *mut u64, room: usize) -> usize;

/// A command that a tracer has put in the process's memory. The agent's ELF entry point takes it as a callback of
/// `dl_iterate_phdr` does, so that no module can come or go meanwhile.
#[derive(Debug)]
#[repr(C)]
pub struct Injected {
    /// Which protocol the tracer speaks. The agent does nothing unless it is [`Injected::VERSION`].
    pub version: u64,
    /// The address and length of the command.
    pub command: [u64; 2],
    /// Those of the room for the reply.
    pub reply: [u64; 2],
    /// The length of the whole reply, for the agent to set.
    pub needed: u64,
}

impl Injected {
    /// It changes together with the name of the agent's export.
    pub const VERSION: u64 = 2;
}

/// The bits of a recording slot's options.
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
    /// The recording slot is a supervisor's: it takes the program's frames, and a process has one such recording slot at most.
    pub const SUPERVISED: u64 = 1 << 5;
    /// Load the agent into the programs that this one executes.
    pub const FOLLOW_EXEC: u64 = 1 << 6;
    /// The recording slot may have callbacks.
    pub const CALLBACKS: u64 = 1 << 7;
    /// The recording slot is the one for listeners, which nobody reads. If there is one already, the reply names that.
    pub const LISTENERS: u64 = 1 << 8;
}

/// A request to the agent. Its reply is empty unless it says otherwise, and is never longer than the command or two words,
/// except for [`Command::Sites`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command<'a> {
    /// Starts recording into the memory of the descriptor. Replies with the recording slot, or with nothing.
    OpenRecording {
        /// The size of that memory.
        size: u64,
        /// See [`recording_options`].
        options: u64,
    },
    /// Stops a recording. Calls in flight return as usual.
    CloseRecording {
        /// Which.
        recording_slot: u64,
    },
    /// Gives a recording slot a recipe.
    Recipe {
        /// Which recording slot.
        recording_slot: u64,
        /// The recipe's number.
        number: u64,
        /// See [`crate::recipe`].
        words: &'a [u64],
    },
    /// Adds hooks to one module. Replies with a [`crate::Failure`] for each.
    Install {
        /// The recording slot that times them.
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
    /// Replies with the supervised recording slot and the socket of its supervisor, if there is such a recording slot.
    Supervisor,
    /// Says who supervises from now on.
    Supervise {
        /// A [`crate::Contact`], or zeros for none that can be reached.
        contact: [u64; 5],
        /// That supervisor's name for the modules that the process has now.
        image: u64,
    },
    /// Ends a recording slot's use of every site, so that its code can be restored before it is closed.
    Withdraw {
        /// Which.
        recording_slot: u64,
    },
    /// Replaces the agent's scratch memory. Replies with its address.
    Scratch {
        /// Its size, or zero for none.
        size: u64,
    },
    /// Makes a pair of sockets, over which the next [`Command::OpenRecording`] gets its descriptor. Replies with the
    /// number of the end to send it on.
    OpenDescriptorChannel,
    /// Adds a listener to a site of the recording slot of listeners, or removes it. Replies with whether there is such a site.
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
    /// Waits until no thread is in a callback of a recording slot that it had begun. Replies with whether that happened.
    Quiesce {
        /// Which recording slot.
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
            Self::Scratch { size } => put(&[15, size], &[]),
            Self::OpenDescriptorChannel => put(&[16], &[]),
            Self::Listen { entry, attachment, is_added } => put(&[8, entry, attachment, is_added.into()], &[]),
            Self::Replace { entry, old, new } => put(&[9, entry, old, new], &[]),
            Self::Quiesce { recording_slot, mute } => put(&[10, recording_slot, mute.into()], &[]),
            Self::Sample { sampler, argument } => put(&[11, sampler, argument], &[]),
            Self::Announce { slots } => put(&[7], slots),
            Self::RememberPages { files } => put(&[6], files),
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
            15 => Self::Scratch { size: cursor.word()? },
            16 => Self::OpenDescriptorChannel,
            _ => return None,
        })
    }
}
