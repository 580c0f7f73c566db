//! The functions from which the agent learns when a thread waits for work, and whom it talks to.

use crate::{arch, numbered};

numbered! {
    /// What such a function does, and so what its arguments are. It is the argument of [`crate::Probe::Wait`].
    WaitCall {
        /// A descriptor, a buffer and its length.
        Read,
        /// The same, and flags.
        Receive,
        /// A descriptor, vectors and their number.
        ReadVectors,
        /// A descriptor, a message header and flags.
        ReceiveMessage,
        /// A descriptor, and messages that are not looked at.
        ReceiveMessages,
        /// A descriptor, a buffer and its length.
        Write,
        /// A descriptor, and data that is not looked at.
        WriteOther,
        /// A listening socket.
        Accept,
        /// A socket.
        Connect,
        /// A descriptor.
        Close,
        /// A descriptor, and the one that becomes its copy.
        Duplicate,
        /// An epoll set, an operation and a descriptor.
        EpollControl,
        /// An epoll set, events, their number and a timeout in milliseconds.
        Epoll,
        /// The same, with the address of the timeout.
        EpollPrecisely,
        /// Entries, their number and a timeout in milliseconds.
        Poll,
        /// The same, with the address of the timeout.
        PollPrecisely,
        /// A number of descriptors, three sets and the address of a timeout.
        Select,
        /// A ring's descriptor, how many to submit, and how many to wait for.
        RingEnter,
        /// The address of one of liburing's rings.
        Ring,
        /// The same, and how many to wait for.
        RingSubmit,
        /// The same, with that number in third place.
        RingGet,
        /// The same, with that number in fourth place.
        RingPeek,
        /// A condition variable.
        Condvar,
        /// A semaphore.
        Semaphore,
        /// An address, an operation and the value that it is to have.
        Futex,
        /// A `pthread_mutex_t` that is contended.
        Mutex,
        /// A wait for a thread, a child or a signal.
        Join,
        /// A message queue.
        MessageQueue,
        /// Nothing is known of its arguments: it makes the system call for a multiplexed wait by itself.
        OwnPoll,
    }
}

impl WaitCall {
    /// The C library's functions.
    pub const OF_LIBC: [(&str, Self); 42] = [
        ("read", Self::Read),
        ("recv", Self::Receive),
        ("recvfrom", Self::Receive),
        ("readv", Self::ReadVectors),
        ("recvmsg", Self::ReceiveMessage),
        ("recvmmsg", Self::ReceiveMessages),
        ("write", Self::Write),
        ("send", Self::Write),
        ("sendto", Self::Write),
        ("writev", Self::WriteOther),
        ("sendmsg", Self::WriteOther),
        ("sendmmsg", Self::WriteOther),
        ("sendfile", Self::WriteOther),
        ("accept", Self::Accept),
        ("accept4", Self::Accept),
        ("connect", Self::Connect),
        ("close", Self::Close),
        // `fclose` uses it.
        ("__close_nocancel", Self::Close),
        ("dup2", Self::Duplicate),
        ("dup3", Self::Duplicate),
        ("epoll_ctl", Self::EpollControl),
        ("epoll_wait", Self::Epoll),
        ("epoll_pwait", Self::Epoll),
        ("epoll_pwait2", Self::EpollPrecisely),
        ("poll", Self::Poll),
        ("ppoll", Self::PollPrecisely),
        ("select", Self::Select),
        ("pselect", Self::Select),
        ("pthread_cond_wait", Self::Condvar),
        ("pthread_cond_timedwait", Self::Condvar),
        ("pthread_cond_clockwait", Self::Condvar),
        ("sem_wait", Self::Semaphore),
        ("sem_timedwait", Self::Semaphore),
        ("sem_clockwait", Self::Semaphore),
        ("mq_receive", Self::MessageQueue),
        ("mq_timedreceive", Self::MessageQueue),
        ("msgrcv", Self::MessageQueue),
        ("pthread_join", Self::Join),
        ("waitpid", Self::Join),
        ("wait4", Self::Join),
        ("waitid", Self::Join),
        ("sigsuspend", Self::Join),
    ];

    /// liburing's functions, which make their system calls without the C library.
    pub const OF_LIBURING: [(&str, Self); 8] = [
        ("io_uring_enter", Self::RingEnter),
        ("io_uring_enter2", Self::RingEnter),
        ("io_uring_submit_and_wait", Self::RingSubmit),
        ("io_uring_submit_and_wait_timeout", Self::RingGet),
        ("io_uring_submit_and_wait_min_timeout", Self::RingGet),
        ("io_uring_wait_cqes", Self::RingGet),
        ("io_uring_wait_cqe_timeout", Self::Ring),
        ("__io_uring_get_cqe", Self::RingPeek),
    ];

    /// What the system call with this number does.
    #[inline(always)]
    pub fn of_system_call(number: i64) -> Option<Self> {
        Some(match number {
            libc::SYS_futex => Self::Futex,
            libc::SYS_read => Self::Read,
            libc::SYS_recvfrom => Self::Receive,
            libc::SYS_readv => Self::ReadVectors,
            libc::SYS_recvmsg => Self::ReceiveMessage,
            libc::SYS_recvmmsg => Self::ReceiveMessages,
            libc::SYS_write | libc::SYS_sendto => Self::Write,
            libc::SYS_writev | libc::SYS_sendmsg | libc::SYS_sendmmsg => Self::WriteOther,
            libc::SYS_accept | libc::SYS_accept4 => Self::Accept,
            libc::SYS_connect => Self::Connect,
            libc::SYS_close => Self::Close,
            libc::SYS_epoll_ctl => Self::EpollControl,
            arch::SYS_EPOLL_WAIT | libc::SYS_epoll_pwait => Self::Epoll,
            libc::SYS_epoll_pwait2 => Self::EpollPrecisely,
            arch::SYS_POLL => Self::Poll,
            libc::SYS_ppoll => Self::PollPrecisely,
            arch::SYS_SELECT | libc::SYS_pselect6 => Self::Select,
            libc::SYS_io_uring_enter => Self::RingEnter,
            _ => return None,
        })
    }

    /// What a loop that idles in it is named by.
    pub fn label(self) -> &'static str {
        match self {
            Self::Accept => "accept",
            Self::Epoll | Self::EpollPrecisely => "epoll",
            Self::Poll | Self::PollPrecisely | Self::OwnPoll => "poll",
            Self::Select => "select",
            Self::RingEnter | Self::Ring | Self::RingSubmit | Self::RingGet | Self::RingPeek => "io_uring",
            Self::Condvar | Self::Semaphore | Self::Futex | Self::Mutex | Self::MessageQueue => "queue",
            _ => "read",
        }
    }
}
