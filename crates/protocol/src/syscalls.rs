//! Every system call that the agent can make, for checking against a seccomp filter beforehand.
//!
//! A test compares this table with the agent's source, and another with a trace of the agent at work.

/// What the agent makes a system call for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To start, and to carry out commands. Without it nothing can be recorded.
    SetUp,
    /// To take a recording's descriptor from a tracer.
    Attach,
    /// To talk to the supervisor, and to patch what it names, at start-up, `dlopen` and `exec`.
    Conversation,
    /// Within a hook. If it fails, a figure or a value is left out.
    Hook,
    /// To wake the watcher when calls resume. Without it the watcher never rests.
    Rouse,
    /// To learn whether the thread that handed a span on has run since. Without it that time is not called waiting.
    OtherClock,
    /// To learn what a descriptor is or whether a mutex is held, for stalls. Without it, more waits pass for idle ones.
    Questions,
    /// Only under `peek`.
    Peek,
    /// Only when the program uses the library.
    Library,
    /// The program's own `exec`, made in its stead.
    Exec,
}

/// One way in which the agent uses a system call.
#[derive(Clone, Copy, Debug)]
pub struct Syscall {
    /// Its name in the manual.
    pub name: &'static str,
    /// Its number.
    pub number: i64,
    /// Its arguments where they are constants. Pointers and sizes are zero, and descriptors are [`DESCRIPTOR`].
    pub arguments: [u64; 6],
    /// Why it is made.
    pub purpose: Purpose,
}

/// Stands for any descriptor but the standard three.
pub const DESCRIPTOR: u64 = 9;

/// The kernel's id for the CPU clock of another thread of the caller's process.
pub const fn cpu_clock_of(tid: u32) -> libc::clockid_t {
    const PER_THREAD: i32 = 4;
    const SCHEDULED: i32 = 2;
    !(tid as i32) << 3 | PER_THREAD | SCHEDULED
}

macro_rules! table {
    ($($purpose:ident $number:ident($($argument:expr),*);)*) => {
        &[$(Syscall {
            name: stringify!($number).split_at("SYS_".len()).1,
            number: libc::$number,
            arguments: padded(&[$($argument as u64),*]),
            purpose: Purpose::$purpose,
        }),*]
    };
}

const fn padded(given: &[u64]) -> [u64; 6] {
    let mut all = [0; 6];
    all.split_at_mut(given.len()).0.copy_from_slice(given);
    all
}

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const READ_EXECUTE: i32 = libc::PROT_READ | libc::PROT_EXEC;
const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
const STREAM: i32 = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;

/// The table. A call appears once for each set of flags.
#[allow(clippy::unnecessary_cast, reason = "the macro casts every argument")]
pub const SYSCALLS: &[Syscall] = table! {
    SetUp SYS_mmap(0, 0, READ_WRITE, ANONYMOUS, usize::MAX);
    SetUp SYS_mmap(0, 0, READ_WRITE, ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE, usize::MAX);
    SetUp SYS_mmap(0, 0, READ_WRITE, libc::MAP_SHARED, DESCRIPTOR);
    SetUp SYS_mmap(0, 0, READ_WRITE, libc::MAP_SHARED | libc::MAP_FIXED, DESCRIPTOR);
    SetUp SYS_mmap(0, 0, READ_EXECUTE, ANONYMOUS, usize::MAX);
    SetUp SYS_mmap(0, 0, READ_EXECUTE, ANONYMOUS | libc::MAP_FIXED, usize::MAX);
    SetUp SYS_munmap();
    SetUp SYS_madvise(0, 0, libc::MADV_WIPEONFORK);
    SetUp SYS_madvise(0, 0, libc::MADV_DONTDUMP);
    SetUp SYS_prlimit64(0, libc::RLIMIT_STACK);
    SetUp SYS_getpid();
    SetUp SYS_sched_yield();
    SetUp SYS_rt_sigprocmask(usize::MAX, 0, 0, 8);
    SetUp SYS_close(DESCRIPTOR);
    Attach SYS_socketpair(libc::AF_UNIX, STREAM);
    Attach SYS_recvmsg(DESCRIPTOR, 0, libc::MSG_CMSG_CLOEXEC);
    Attach SYS_ppoll(0, 1);
    Conversation SYS_socket(libc::AF_UNIX, STREAM);
    Conversation SYS_connect(DESCRIPTOR);
    Conversation SYS_sendmsg(DESCRIPTOR, 0, libc::MSG_NOSIGNAL);
    Conversation SYS_recvmsg(DESCRIPTOR, 0, libc::MSG_CMSG_CLOEXEC);
    Conversation SYS_ppoll(0, 1);
    Conversation SYS_openat(libc::AT_FDCWD, 0, libc::O_RDONLY | libc::O_CLOEXEC);
    Conversation SYS_openat(libc::AT_FDCWD, 0, libc::O_WRONLY | libc::O_CLOEXEC);
    Conversation SYS_openat(libc::AT_FDCWD, 0, libc::O_PATH | libc::O_CLOEXEC);
    Conversation SYS_fcntl(DESCRIPTOR, libc::F_SETFD);
    Conversation SYS_fcntl(DESCRIPTOR, libc::F_DUPFD_CLOEXEC);
    Conversation SYS_pwrite64(DESCRIPTOR);
    Conversation SYS_mprotect(0, 0, READ_EXECUTE | libc::PROT_WRITE);
    Conversation SYS_mprotect(0, 0, READ_EXECUTE);
    Hook SYS_getpid();
    Hook SYS_gettid();
    Hook SYS_getppid();
    Hook SYS_prctl(libc::PR_GET_NAME);
    Hook SYS_prctl(libc::PR_GET_TSC);
    Hook SYS_getrusage(libc::RUSAGE_THREAD);
    Hook SYS_clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID);
    Hook SYS_sigaltstack();
    Hook SYS_nanosleep();
    Hook SYS_rt_sigprocmask(usize::MAX, 0, 0, 8);
    Rouse SYS_futex(0, libc::FUTEX_WAKE, 1);
    OtherClock SYS_clock_gettime(cpu_clock_of(1));
    Questions SYS_fstat(DESCRIPTOR);
    Questions SYS_getsockname(DESCRIPTOR);
    Questions SYS_getpeername(DESCRIPTOR);
    Questions SYS_futex(0, libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG);
    Peek SYS_process_vm_readv(0, 0, 1, 0, 1);
    Library SYS_mmap(0, 0, READ_WRITE, ANONYMOUS, usize::MAX);
    Library SYS_nanosleep();
    Library SYS_membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    Library SYS_membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    Exec SYS_execve();
    Exec SYS_execveat();
};
