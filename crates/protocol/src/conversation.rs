//! What passes over the supervisor's socket. The agent connects for one conversation at a time, and keeps no
//! descriptor in between. Each message follows its length in words, and may carry one descriptor.
//!
//! ```text
//! agent       Greeting             Loaded… Unloaded… Changed             reply…         | Exec
//! supervisor           Welcome                                Command…           Done   |       Follow or Done
//! ```

use core::fmt;

use crate::{Cursor, put_bytes};

/// The variable that tells a preloaded agent of its descriptor and its [`Contact`]. The agent removes it.
pub const CONTACT_VARIABLE: &str = "SLOWCALL_AGENT=";

/// How to reach a supervisor. Anyone can connect to an abstract socket, or bind its name once it is free, so each side
/// proves itself to the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contact {
    /// Tells the socket from others.
    pub socket: u64,
    /// What the agent says first.
    pub agent_secret: [u64; 2],
    /// What the supervisor answers.
    pub supervisor_secret: [u64; 2],
}

impl Contact {
    /// The socket's name, without the leading NUL.
    pub fn socket_name(&self) -> [u8; 25] {
        let mut name = *b"slowcall-0000000000000000";
        for (digit, place) in name.iter_mut().rev().take(16).enumerate() {
            *place = b"0123456789abcdef"[(self.socket >> (4 * digit)) as usize % 16];
        }
        name
    }

    /// Its fields in order.
    pub fn to_words(self) -> [u64; 5] {
        let Self { socket, agent_secret: [a, b], supervisor_secret: [c, d] } = self;
        [socket, a, b, c, d]
    }

    /// The inverse of [`Contact::to_words`].
    pub fn from_words([socket, a, b, c, d]: [u64; 5]) -> Self {
        Self { socket, agent_secret: [a, b], supervisor_secret: [c, d] }
    }

    /// Writes the two last entries of the environment of a program that is to load the agent from `descriptor`, each
    /// with a NUL. `earlier` writes the libraries that must be preloaded first.
    ///
    /// The loader obeys the last `LD_PRELOAD`, so the program's own stays as it is. The odd path can't be one that the
    /// program later gives to `dlopen`, which would take the agent for that library.
    pub fn write_environment<W: fmt::Write>(
        &self,
        out: &mut W,
        descriptor: i32,
        earlier: impl FnOnce(&mut W) -> fmt::Result,
    ) -> fmt::Result {
        out.write_str("LD_PRELOAD=")?;
        earlier(out)?;
        write!(out, ":/proc/self/fd/./{descriptor}\0{CONTACT_VARIABLE}{descriptor:x}")?;
        self.to_words().iter().try_for_each(|word| write!(out, ",{word:x}"))?;
        out.write_str("\0")
    }

    /// Reads the descriptor and the contact back from the second of those entries.
    pub fn from_environment(entry: &[u8]) -> Option<(i32, Self)> {
        let value = entry.strip_prefix(CONTACT_VARIABLE.as_bytes())?;
        let number = |digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let mut numbers = value.split(|&byte| byte == b',').map(number);
        let mut next = || numbers.next().flatten();
        Some((next()?.try_into().ok()?, Self::from_words([next()?, next()?, next()?, next()?, next()?])))
    }
}

/// From the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    /// Opens every conversation.
    Greeting {
        /// [`Contact::agent_secret`].
        secret: [u64; 2],
        /// The process's id, as it sees it.
        pid: u64,
    },
    /// A module was loaded. It carries the file, if that could be opened.
    Loaded {
        /// Its load bias.
        bias: u64,
        /// Its path, which is empty for the program.
        path: &'a [u8],
    },
    /// A module is gone.
    Unloaded {
        /// Its load bias.
        bias: u64,
    },
    /// Those were all the changes.
    Changed {
        /// What the last [`Order::Done`] gave, or zero in a program that has just started.
        image: u64,
    },
    /// The process is about to execute the file that the message carries.
    Exec {
        /// The path that it named.
        path: &'a [u8],
        /// Whether something on its side rules out loading the agent.
        is_hindered: bool,
    },
}

impl<'a> Request<'a> {
    /// Appends it to a message.
    pub fn write(&self, out: &mut impl Extend<u64>) {
        let (head, path) = match *self {
            Self::Greeting { secret: [a, b], pid } => ([0, a, b, pid], &[][..]),
            Self::Loaded { bias, path } => ([1, bias, 0, 0], path),
            Self::Unloaded { bias } => ([2, bias, 0, 0], &[][..]),
            Self::Changed { image } => ([3, image, 0, 0], &[][..]),
            Self::Exec { path, is_hindered } => ([4, is_hindered.into(), 0, 0], path),
        };
        out.extend(head);
        put_bytes(out, path);
    }

    /// Reads one back.
    pub fn read(words: &'a [u64]) -> Option<Self> {
        let mut cursor = Cursor(words);
        Some(match (cursor.array()?, cursor.bytes()?) {
            ([0, a, b, pid], _) => Self::Greeting { secret: [a, b], pid },
            ([1, bias, ..], path) => Self::Loaded { bias, path },
            ([2, bias, ..], _) => Self::Unloaded { bias },
            ([3, image, ..], _) => Self::Changed { image },
            ([4, is_hindered, ..], path) => Self::Exec { path, is_hindered: is_hindered != 0 },
            _ => return None,
        })
    }
}

/// From the supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order<'a> {
    /// Answers the greeting.
    Welcome {
        /// [`Contact::supervisor_secret`].
        secret: [u64; 2],
        /// A path by which debuggers can read the agent's file.
        agent_path: &'a [u8],
    },
    /// It is alive and working.
    Wait,
    /// The words of a [`crate::Command`], to be carried out and replied to.
    Command(&'a [u64]),
    /// Load the agent, whose file the message carries, into the new program.
    Follow {
        /// A library that insists on being loaded first, or nothing.
        first: &'a [u8],
    },
    /// Ends the conversation.
    Done {
        /// Names the set of modules that the process now has.
        image: u64,
    },
}

impl<'a> Order<'a> {
    /// Appends it to a message.
    pub fn write(&self, out: &mut impl Extend<u64>) {
        match *self {
            Self::Welcome { secret: [a, b], agent_path } => {
                out.extend([0, a, b]);
                put_bytes(out, agent_path);
            }
            Self::Wait => out.extend([1]),
            Self::Command(words) => out.extend([2].into_iter().chain(words.iter().copied())),
            Self::Follow { first } => {
                out.extend([3]);
                put_bytes(out, first);
            }
            Self::Done { image } => out.extend([4, image]),
        }
    }

    /// Reads one back.
    pub fn read(words: &'a [u64]) -> Option<Self> {
        let mut cursor = Cursor(words);
        Some(match cursor.word()? {
            0 => Self::Welcome { secret: cursor.array()?, agent_path: cursor.bytes()? },
            1 => Self::Wait,
            2 => Self::Command(cursor.0),
            3 => Self::Follow { first: cursor.bytes()? },
            4 => Self::Done { image: cursor.word()? },
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use core::fmt::Write;
    use std::string::String;
    use std::vec::Vec;

    use super::{Contact, Order, Request};

    const CONTACT: Contact = Contact { socket: 0xab, agent_secret: [1, u64::MAX], supervisor_secret: [3, 4] };

    fn environment() -> Vec<String> {
        let mut text = String::new();
        CONTACT.write_environment(&mut text, 17, |out| out.write_str("theirs.so")).unwrap();
        text.split_terminator('\0').map(String::from).collect()
    }

    #[test]
    fn the_agent_is_preloaded_after_the_program_s_own_libraries() {
        assert_eq!(environment()[0], "LD_PRELOAD=theirs.so:/proc/self/fd/./17");
    }

    #[test]
    fn a_contact_survives_the_environment() {
        assert_eq!(Contact::from_environment(environment()[1].as_bytes()), Some((17, CONTACT)));
    }

    #[test]
    fn a_contact_with_a_missing_word_is_refused() {
        assert_eq!(Contact::from_environment(b"SLOWCALL_AGENT=3,1,2,3,4"), None);
    }

    #[test]
    fn the_socket_is_named_after_its_number() {
        assert_eq!(&CONTACT.socket_name(), b"slowcall-00000000000000ab");
    }

    #[test]
    fn every_request_is_read_as_it_was_written() {
        for request in [
            Request::Greeting { secret: [1, 2], pid: 3 },
            Request::Loaded { bias: 1, path: b"/lib/\xff.so" },
            Request::Unloaded { bias: 1 },
            Request::Changed { image: 1 },
            Request::Exec { path: b"/bin/true", is_hindered: true },
        ] {
            let mut words = Vec::new();
            request.write(&mut words);
            assert_eq!(Request::read(&words), Some(request));
        }
    }

    #[test]
    fn every_order_is_read_as_it_was_written() {
        for order in [
            Order::Welcome { secret: [1, 2], agent_path: b"/proc/1/fd/3" },
            Order::Wait,
            Order::Command(&[1, 2]),
            Order::Follow { first: b"libasan.so" },
            Order::Done { image: 1 },
        ] {
            let mut words = Vec::new();
            order.write(&mut words);
            assert_eq!(Order::read(&words), Some(order));
        }
    }
}
