//! Loads the agent into a process, from a file in that process's own memory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, anyhow, bail};
use slowcall_control::{AGENT_LIBRARY, Image};
use slowcall_intercept::injection::{Borrowed, LOAD_OFFSET, Runtime, TRAMPOLINE};

use super::remote::Remote;
use crate::process::numbers_in;

const POLICIES: &str =
    "A policy forbids it, such as vm.memfd_noexec, SELinux's execmem or an AppArmor profile. Relax that, or use frames";

/// The functions of a process's C library that are called.
pub struct Libc {
    pub runtime: Runtime,
    pub iterate_modules: u64,
    make_file: u64,
    close: u64,
    open_library: u64,
}

impl Libc {
    pub fn find(modules: &Image, memory: &File) -> Result<Self> {
        let missing = "its C library can't be read, or is not glibc 2.27 or later; if that was upgraded since it started, run as root";
        let libc =
            modules.0.iter().find(|loaded| loaded.object.module.soname() == Some("libc.so.6")).context(missing)?;
        let module = &libc.object.module;
        let function = |names: &[&str]| Some(module.exported(names).into_iter().min()?.1);
        let find = || {
            let address = |names: &[&str]| Some(libc.bias + function(names)?);
            let load =
                libc.bias + module.find_code(LOAD_OFFSET, function(&["__errno_location"])?)? + LOAD_OFFSET.len() as u64;
            let (mut distance, mut offset) = ([0; 4], [0; 8]);
            // From the file, since the function may be hooked.
            let in_file = module.segments().into_iter().find_map(|segment| {
                segment.bytes.get((load - libc.bias).checked_sub(segment.address)? as usize..)?.get(..4)
            });
            distance.copy_from_slice(in_file?);
            memory
                .read_exact_at(&mut offset, (load + 4).wrapping_add_signed(i32::from_le_bytes(distance).into()))
                .ok()?;
            Some(Self {
                runtime: Runtime {
                    trampoline: libc.bias + module.find_code(TRAMPOLINE, 0)?,
                    errno_offset: u64::from_le_bytes(offset),
                },
                iterate_modules: address(&["dl_iterate_phdr"])?,
                make_file: address(&["memfd_create"])?,
                // Unlike `close`, it is no cancellation point.
                close: address(&["__close_nocancel", "close"])?,
                open_library: address(&["dlopen", "__libc_dlopen_mode"])?,
            })
        };
        find().context(missing)
    }
}

impl Remote {
    /// For a process that has the agent already.
    pub fn with_agent(mut self) -> Result<Self> {
        self.find_agent().then_some(self).context("it has no agent")
    }

    fn find_agent(&mut self) -> bool {
        let agent = self.modules.0.iter().find(|loaded| loaded.object.is_agent());
        // The entry point comes from memory, since the file may be another release's.
        const ENTRY_AT: u64 = 24;
        let mut entry = [0; 8];
        let found = agent.filter(|agent| self.memory.read_exact_at(&mut entry, agent.bias + ENTRY_AT).is_ok());
        self.entry = found.map_or(0, |agent| agent.bias + u64::from_le_bytes(entry));
        self.entry != 0
    }

    pub fn load_agent(&mut self) -> Result<()> {
        let is_loaded = self.find_agent();
        if is_loaded && self.leftovers().is_empty() {
            return Ok(());
        }
        if !self.process.path("root/proc/self").is_symlink() {
            bail!("process {} has no /proc, through which the agent is loaded; mount it there", self.process.pid);
        }
        let mut thread = self.borrow_thread()?;
        let loaded = if is_loaded { Ok(Vec::new()) } else { self.load_with(&mut thread) };
        for number in self.leftovers() {
            thread.call(self.libc.close, [number.into(), 0])?;
        }
        drop(thread);
        let calls = loaded?;
        self.modules = Image(self.process.modules()?);
        if self.find_agent() {
            return Ok(());
        }
        let failure = calls.iter().rfind(|&&(number, result)| {
            result < 0 && [libc::SYS_mmap, libc::SYS_mprotect, libc::SYS_openat].contains(&number)
        });
        Err(match failure.map(|&(_, result)| io::Error::from_raw_os_error(-result as i32)) {
            Some(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                anyhow!("process {} may not load the agent ({error}). {POLICIES}", self.process.pid)
            }
            _ => anyhow!(
                "process {}'s loader refused the agent; its glibc may be too old, or its static TLS full. Use `slowcall run`",
                self.process.pid
            ),
        })
    }

    fn load_with(&self, thread: &mut Borrowed) -> Result<Vec<(i64, i64)>> {
        self.memory.write_all_at(b"slowcall-agent\0", thread.buffer())?;
        let calls = thread.call(self.libc.make_file, [thread.buffer(), libc::MFD_CLOEXEC.into()])?;
        let number =
            match calls.iter().rfind(|(number, _)| *number == libc::SYS_memfd_create).map_or(-1, |&(_, result)| result)
            {
                number @ 0.. => number,
                error => bail!(
                    "process {} can't make a file in memory ({}). It may be out of descriptors",
                    self.process.pid,
                    io::Error::from_raw_os_error(-error as i32)
                ),
            };
        File::from(self.descriptor(number as u64)?).write_all(AGENT_LIBRARY)?;
        self.memory.write_all_at(format!("/proc/self/fd/./{number}\0").as_bytes(), thread.buffer())?;
        Ok(thread.call(self.libc.open_library, [thread.buffer(), (libc::RTLD_NOW | libc::RTLD_GLOBAL) as u64])?)
    }

    /// Its descriptors of the agent's file: ours, and any that a killed slowcall left.
    fn leftovers(&self) -> Vec<u32> {
        let is_ours = |number: &u32| {
            fs::read_link(self.process.path(&format!("fd/{number}")))
                .is_ok_and(|path| path.as_os_str() == "/memfd:slowcall-agent (deleted)")
        };
        numbers_in(&self.process.path("fd")).into_iter().filter(is_ours).collect()
    }
}
