//! A process or a thread, by its folder in `/proc`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::mapping::Mapping;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
}

impl Process {
    /// The process that has this id, or has a thread with it.
    pub fn open(id: u32) -> Result<Self> {
        match (Self { pid: id }).status("Tgid").and_then(|pid| pid.parse().ok()) {
            Some(pid) => Ok(Self { pid }),
            None => bail!("there is no process {id}; find its id with `pgrep -a NAME`"),
        }
    }

    /// Every process that can be seen.
    pub fn all() -> impl Iterator<Item = Self> {
        numbers_in("/proc".as_ref()).into_iter().map(|pid| Self { pid })
    }

    pub fn threads(&self) -> Vec<u32> {
        numbers_in(&self.path("task"))
    }

    /// A failure to look, as for want of descriptors, is no proof of that.
    pub fn has_ended(&self) -> bool {
        let is_last_thread_dead = |state: String| state.starts_with(['Z', 'X']) && self.threads().len() <= 1;
        self.read_status("State").is_ok_and(|state| state.is_none_or(is_last_thread_dead))
    }

    /// The time that all its threads have run for, unless it is gone.
    pub fn cpu_time(&self) -> Option<Duration> {
        let mut clock = 0;
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: each call writes only the variable that it is given.
        let is_read = unsafe {
            libc::clock_getcpuclockid(self.pid.cast_signed(), &raw mut clock) == 0
                && libc::clock_gettime(clock, &raw mut time) == 0
        };
        is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    pub fn command(&self) -> Vec<String> {
        let line = fs::read(self.path("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).trim_end_matches(['\0', ' ']).split('\0').map(str::to_owned).collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    /// A field of its `status` file.
    pub fn status(&self, field: &str) -> Option<String> {
        self.read_status(field).ok()?
    }

    /// `None` if there is no such process or field, or if it is hidden from us.
    fn read_status(&self, field: &str) -> std::io::Result<Option<String>> {
        let status = match fs::read(self.path("status")) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) => {
                return Err(error);
            }
            status => status.unwrap_or_default(),
        };
        let status = String::from_utf8_lossy(&status);
        Ok(status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned())))
    }

    /// The id that it knows itself by, if it is in another PID namespace than ours.
    pub fn foreign_id(&self) -> Option<u32> {
        self.read_foreign_id().ok()?
    }

    /// The same, or an error if we lack the means to look just now.
    pub fn read_foreign_id(&self) -> std::io::Result<Option<u32>> {
        Ok(self.read_status("NSpid")?.and_then(|ids| ids.split_whitespace().skip(1).last()?.parse().ok()))
    }

    /// Whether its real and effective ids differ, which makes the loader ignore a preload after an `exec`.
    pub fn has_two_identities(&self) -> bool {
        let differ = |ids: String| ids.split_whitespace().next() != ids.split_whitespace().nth(1);
        ["Uid", "Gid"].into_iter().filter_map(|field| self.status(field)).any(differ)
    }

    pub fn mappings(&self) -> Result<Vec<Mapping>> {
        let maps = fs::read(self.path("maps"));
        let maps =
            maps.with_context(|| format!("cannot look into process {}; run as its user, or as root", self.pid))?;
        Ok(maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
    }
}

/// The names in a folder that are numbers.
pub fn numbers_in(folder: &Path) -> Vec<u32> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}
