//! What executing a file would start, and whether the agent could be preloaded into it.

mod privilege;
mod refusal;

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use object::elf::{DF_1_PIE, DT_AUDIT, DT_DEPAUDIT, DT_FLAGS_1, DT_NEEDED, ET_DYN, ET_EXEC};
use object::read::elf::FileHeader;

use crate::arch::SYSTEM_LOADER;
use crate::elf::{self, Error, LE};
use crate::module::Module;
pub use privilege::Credentials;
use privilege::gained_privilege;
use refusal::Reason;
pub use refusal::Refusal;

/// The kernel's limits on a `#!` line and on a chain of scripts.
const LONGEST_FIRST_LINE: usize = 256;
const MOST_SCRIPTS: usize = 5;

/// A dynamically linked program that can be profiled.
#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    needed: Vec<String>,
    has_auditors: bool,
}

impl Program {
    /// What this process would start by executing `path`, following `#!` lines.
    pub fn inspect(path: &Path) -> Result<Self, Refusal> {
        Self::inspect_with(path, Credentials::current(), elf::open)
    }

    /// The same for another process. `open` opens a path for reading as that process would see it, and should pass
    /// `O_NONBLOCK` in case it is a FIFO.
    pub fn inspect_with(
        path: &Path,
        credentials: Credentials,
        mut open: impl FnMut(&Path) -> io::Result<File>,
    ) -> Result<Self, Refusal> {
        let mut current = path.to_owned();
        for _ in 0..=MOST_SCRIPTS {
            let unreadable = |error| Refusal::Unreadable(current.clone(), error);
            let file = open(&current).map_err(unreadable)?;
            let metadata = elf::require_regular(&file).map_err(unreadable)?;
            let mut head = [0; LONGEST_FIRST_LINE];
            file.read_at(&mut head, 0).map_err(unreadable)?;
            match script_interpreter(&head) {
                Some(interpreter) => current = interpreter.to_owned(),
                None => return Self::inspect_elf(current, file, &metadata, credentials),
            }
        }
        Err(Refusal::TooManyInterpreters(path.to_owned()))
    }

    fn inspect_elf(path: PathBuf, file: File, metadata: &Metadata, caller: Credentials) -> Result<Self, Refusal> {
        let privilege = gained_privilege(&file, metadata, caller);
        let module = Module::from_file(file, &path).map_err(|error| match error {
            Error::Io(error) => Refusal::Unreadable(path.clone(), error),
            Error::NotElf => Refusal::UnknownFormat(path.clone()),
            Error::Bits32 => Refusal::Bits32(path.clone()),
            Error::OtherCpu(machine) => Refusal::OtherCpu(path.clone(), machine),
            Error::Corrupt(part) => Refusal::Corrupt(path.clone(), part),
        })?;
        if let Some(refusal) = unsupported_kind(&module).or(privilege) {
            return Err(refusal(path));
        }
        let elf = module.elf();
        let has_auditors = elf.dynamic(DT_AUDIT).chain(elf.dynamic(DT_DEPAUDIT)).next().is_some();
        Ok(Self { path, needed: elf.dynamic_strings(DT_NEEDED).collect(), has_auditors })
    }

    /// The ELF file that runs: the one inspected, or its script's interpreter.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The libraries that it names itself, in order.
    pub fn needed(&self) -> &[String] {
        &self.needed
    }

    /// All the libraries that it would load at start-up here, in load order, without those that cannot be found.
    ///
    /// The system's loader is asked, never the one that the file names, and runs none of the program's code. It would
    /// run audit modules, though, so for a program that names any the list is empty.
    pub fn libraries(&self) -> Vec<PathBuf> {
        // The real path gives `$ORIGIN` its true value, and cannot be taken for an option.
        let Some(path) = self.path.canonicalize().ok().filter(|_| !self.has_auditors) else { return Vec::new() };
        let mut loader = Command::new(SYSTEM_LOADER);
        // With the variable, a missing library does not end the listing.
        loader.arg("--list").arg(path).env("LD_TRACE_LOADED_OBJECTS", "1").stdin(Stdio::null());
        for would_run_code in ["LD_AUDIT", "LD_WARN", "LD_DEBUG"] {
            loader.env_remove(would_run_code);
        }
        let listing = loader.output().map(|output| output.stdout).unwrap_or_default();
        listing.split(|&byte| byte == b'\n').filter_map(listed_path).collect()
    }
}

/// The path in `\tNAME => PATH (0xADDRESS)` or `\tPATH (0xADDRESS)`.
fn listed_path(line: &[u8]) -> Option<PathBuf> {
    let line = line.strip_prefix(b"\t")?;
    let line = &line[..memchr::memmem::rfind(line, b" (0x")?];
    let path = memchr::memmem::find(line, b" => ").map_or(line, |arrow| &line[arrow + 4..]);
    path.contains(&b'/').then(|| OsStr::from_bytes(path).into())
}

fn script_interpreter(head: &[u8]) -> Option<&Path> {
    let line = head.strip_prefix(b"#!")?;
    let line = &line[line.iter().position(|byte| !b" \t".contains(byte))?..];
    let name = &line[..line.iter().position(|byte| b" \t\n\0".contains(byte))?];
    (!name.is_empty()).then(|| Path::new(OsStr::from_bytes(name)))
}

fn unsupported_kind(module: &Module) -> Option<Reason> {
    let elf = module.elf();
    let kind = module.elf().header.e_type(LE);
    if elf.header.section_headers(LE, elf.bytes()).is_err() {
        return Some(|path| Refusal::Corrupt(path, "section headers"));
    }
    match elf.interpreter() {
        _ if kind != ET_EXEC && kind != ET_DYN => Some(Refusal::NotProgram),
        _ if module.is_go() => Some(Refusal::Go),
        Some(loader) if memchr::memmem::find(loader, b"ld-musl").is_some() => Some(Refusal::Musl),
        Some(_) => None,
        None if module.is_loader() => None,
        None if kind == ET_EXEC || elf.dynamic(DT_FLAGS_1).any(|flags| flags & DF_1_PIE.0 != 0) => {
            Some(Refusal::Static)
        }
        // The last stage of musl's loader, which is run as a program here.
        None if !module.raw_functions(&["__dls3"]).is_empty() => Some(Refusal::Musl),
        None => Some(Refusal::NotProgram),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_s_interpreter_comes_without_its_argument() {
        assert_eq!(script_interpreter(b"#! /usr/bin/env python3\n"), Some(Path::new("/usr/bin/env")));
    }

    #[test]
    fn an_empty_first_line_names_no_interpreter() {
        assert_eq!(script_interpreter(b"#!\n/bin/sh\n"), None);
    }

    #[test]
    fn the_loader_s_listing_gives_a_library_s_path() {
        assert_eq!(listed_path(b"\tlibc.so.6 => /lib/libc.so.6 (0x7f00)"), Some("/lib/libc.so.6".into()));
    }

    #[test]
    fn the_vdso_has_no_path() {
        assert_eq!(listed_path(b"\tlinux-vdso.so.1 (0x7f00)"), None);
    }
}
