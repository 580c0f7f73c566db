//! The kinds of program that cannot be profiled.

use std::io;
use std::path::PathBuf;

use crate::arch;

/// A refusal that still lacks its path.
pub(super) type Reason = fn(PathBuf) -> Refusal;

/// Why a program cannot be profiled. Each path is that of the file at fault, which may be a script's interpreter.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// It has no dynamic loader. Static PIEs are included.
    #[error("{0:?} is statically linked, so nothing can be loaded into it; link it dynamically against glibc")]
    Static(PathBuf),
    /// It runs on musl.
    #[error("{0:?} is built for musl, and only glibc is supported; rebuild it against glibc")]
    Musl(PathBuf),
    /// It is a 32-bit program.
    #[error("{0:?} is a 32-bit program, and only {cpu} is supported; use a 64-bit build", cpu = arch::NAME)]
    Bits32(PathBuf),
    /// It is for the CPU with this `e_machine`.
    #[error("{0:?} is built for another CPU, {other}, and this slowcall is for {cpu}; use builds for one CPU", other = arch::name_of(*.1), cpu = arch::NAME)]
    OtherCpu(PathBuf, u16),
    /// It would run as another user.
    #[error("{0:?} is setuid, so the loader would ignore slowcall; run it as its owner, or profile a plain copy of it")]
    Setuid(PathBuf),
    /// It would run in another group.
    #[error("{0:?} is setgid, so the loader would ignore slowcall; run it in its group, or profile a plain copy of it")]
    Setgid(PathBuf),
    /// It would gain capabilities.
    #[error(
        "{0:?} has file capabilities, so the loader would ignore slowcall; run it as root, or profile a plain copy"
    )]
    Capabilities(PathBuf),
    /// It holds the Go runtime.
    #[error("{0:?} is a Go program, whose moving stacks cannot be hooked safely; use Go's pprof or execution tracer")]
    Go(PathBuf),
    /// The named part of it is cut off or makes no sense.
    #[error("{0:?} is a truncated or corrupt ELF file (in its {1}); rebuild or reinstall it")]
    Corrupt(PathBuf, &'static str),
    /// It is a library, an object file or a core dump.
    #[error("{0:?} is an ELF file but not a program; name the program that uses it")]
    NotProgram(PathBuf),
    /// It is missing or cannot be read.
    #[error("cannot read {0:?}: {1}; check the path and its permissions")]
    Unreadable(PathBuf, io::Error),
    /// It is neither ELF nor `#!`. A shell or `execvp` would hand it to `/bin/sh`.
    #[error("{0:?} is neither an ELF program nor a script with a #! line; add one, or name its interpreter first")]
    UnknownFormat(PathBuf),
    /// Its interpreters are scripts too, to a depth that the kernel refuses.
    #[error("the #! lines from {0:?} lead only to more scripts; make one of them name a real program")]
    TooManyInterpreters(PathBuf),
}
