//! The functions of the C library in which a signal handler may do anything, since they hold no lock.

use slowcall_control::Object;

/// Those in which a thread commonly takes a signal: it waits there, unblocks the signal or sends it.
const FUNCTIONS: [&str; 24] = [
    "accept",
    "accept4",
    "clock_nanosleep",
    "epoll_pwait",
    "epoll_wait",
    "kill",
    "nanosleep",
    "pause",
    "poll",
    "ppoll",
    "pselect",
    "pthread_sigmask",
    "read",
    "recv",
    "recvfrom",
    "recvmsg",
    "select",
    "sigprocmask",
    "sigsuspend",
    "sleep",
    "usleep",
    "wait4",
    "waitid",
    "waitpid",
];

/// Whether an address in the C library is in one of them.
pub fn is_signal_safe(libc: &Object, address: u64) -> bool {
    let start = libc.module.function_start(address);
    libc.module.exported(&FUNCTIONS).into_iter().any(|(_, entry)| Some(entry) == start)
}
