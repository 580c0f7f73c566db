//! Finds a process's `/tmp/perf-PID.map`, and follows it as it grows. Anyone can put anything at that path.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat, openat2};
use nix::sys::stat::Mode;
use nix::time::{ClockId, clock_gettime};
use slowcall_process::Process;

use super::entries::Entries;

/// Of more than this at once, only the end is read. Later entries overrule earlier ones, so those are still right.
const MOST_BYTES: u64 = 16 << 20;
const LONGEST_LINE: usize = 4096;
/// The unit of a process's start in `/proc`, which Linux's interface fixes. A file's times are no coarser.
const TICK: Duration = Duration::from_millis(10);

/// Why a map gives no names, or not all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapProblem {
    Missing,
    /// A symbolic link, a FIFO or the like.
    NotAFile,
    /// It has another name too, so its owner need not be the one who put it there.
    HardLink,
    /// It belongs neither to the process's user nor to root.
    Foreign,
    /// It was last written before the process started.
    Stale,
    /// It is a snapshot, and code has been generated since.
    Behind,
    Unreadable,
    TooLarge,
}

/// When a process started, as time since boot. That tells it from others with its id.
pub fn start_of(process: Process) -> Option<Duration> {
    const START_AFTER_NAME: usize = 19;
    let stat = fs::read(process.path("stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let ticks: u64 = after_name.split_whitespace().nth(START_AFTER_NAME)?.parse().ok()?;
    Some(Duration::from_millis(ticks.checked_mul(TICK.as_millis() as u64)?))
}

pub struct MapFile {
    file: File,
    /// As it was when it was last read.
    version: Option<(u64, SystemTime)>,
    /// Where the next line starts, or the rest of one that is passed over.
    offset: u64,
    is_in_skipped_line: bool,
    /// The bytes just before `offset`. If they have changed, the file was written anew.
    tail: Vec<u8>,
    pub entries: Entries,
}

impl MapFile {
    pub fn open(process: Process, started: Duration) -> Result<Self, MapProblem> {
        let problem = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => MapProblem::Missing,
            _ => MapProblem::Unreadable,
        };
        let name = find(process).map_err(problem)?;
        check(&name.metadata().map_err(problem)?, process, started)?;
        // Without the flag, a lease on the file would hold up the watcher.
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let file = options.open(format!("/proc/self/fd/{}", name.as_raw_fd())).map_err(problem)?;
        Ok(Self::new(file))
    }

    fn new(file: File) -> Self {
        let entries = Entries::default();
        Self { file, version: None, offset: 0, is_in_skipped_line: false, tail: Vec::new(), entries }
    }

    /// Whether it has lost its name, which another file may have now.
    pub fn is_unlinked(&self) -> bool {
        self.file.metadata().is_ok_and(|about| about.nlink() == 0)
    }

    /// Reads the whole lines that are new.
    pub fn catch_up(&mut self) -> io::Result<()> {
        let about = self.file.metadata()?;
        let version = Some((about.len(), about.modified()?));
        if std::mem::replace(&mut self.version, version) == version {
            return Ok(());
        }
        if !self.has_only_grown() {
            self.start_over_at(0);
        }
        if about.len().saturating_sub(self.offset) > MOST_BYTES {
            self.start_over_at(about.len() - MOST_BYTES);
        }
        let mut bytes = vec![0; about.len().saturating_sub(self.offset) as usize];
        self.file.read_exact_at(&mut bytes, self.offset)?;
        self.take_in(&bytes);
        Ok(())
    }

    fn has_only_grown(&self) -> bool {
        let mut tail = vec![0; self.tail.len()];
        self.file.read_exact_at(&mut tail, self.offset - self.tail.len() as u64).is_ok() && tail == self.tail
    }

    fn start_over_at(&mut self, offset: u64) {
        self.offset = offset;
        self.is_in_skipped_line = offset > 0;
        self.tail.clear();
        self.entries = Entries::default();
        self.entries.has_forgotten = offset > 0;
    }

    fn take_in(&mut self, bytes: &[u8]) {
        let mut used = 0;
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            let is_whole = line.ends_with(b"\n");
            if !is_whole && line.len() <= LONGEST_LINE {
                break;
            }
            if is_whole && !self.is_in_skipped_line {
                self.entries.add_line(&line[..line.len().min(LONGEST_LINE)]);
            }
            self.is_in_skipped_line = !is_whole;
            used += line.len();
        }
        if used > 0 {
            self.offset += used as u64;
            self.tail = bytes[used.saturating_sub(LONGEST_LINE)..used].to_vec();
        }
    }
}

/// Looks in the process's own `/tmp`, under the id that it knows itself by.
///
/// This opens only the name. Opening a FIFO would release a writer that waits at it.
fn find(process: Process) -> io::Result<File> {
    const ONLY_NAME: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);
    let ids = process.status("NSpid").unwrap_or_default();
    let pid = ids.split_whitespace().last().and_then(|id| id.parse().ok()).unwrap_or(process.pid);
    let root = open(&process.path("root"), ONLY_NAME, Mode::empty())?;
    // The process chooses its links, and an ordinary lookup would follow them out of its root and through ours.
    let within_root = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
    let folder = match openat2(&root, "tmp", OpenHow::new().flags(ONLY_NAME).resolve(within_root)) {
        // Before Linux 5.6, and under a seccomp filter from that time, no link is followed.
        Err(Errno::ENOSYS | Errno::EPERM) => openat(&root, "tmp", ONLY_NAME | OFlag::O_NOFOLLOW, Mode::empty()),
        opened => opened,
    }?;
    Ok(openat(&folder, format!("perf-{pid}.map").as_str(), ONLY_NAME | OFlag::O_NOFOLLOW, Mode::empty())?.into())
}

fn check(about: &Metadata, process: Process, started: Duration) -> Result<(), MapProblem> {
    if !about.is_file() {
        return Err(MapProblem::NotAFile);
    }
    if about.nlink() > 1 {
        return Err(MapProblem::HardLink);
    }
    let users = process.status("Uid").unwrap_or_default();
    if about.uid() != 0 && !users.split_whitespace().any(|user| user.parse() == Ok(about.uid())) {
        return Err(MapProblem::Foreign);
    }
    let uptime = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).map_err(|_| MapProblem::Unreadable)?);
    let unchanged_for = about.modified().map_err(|_| MapProblem::Unreadable)?.elapsed().unwrap_or_default();
    if unchanged_for > uptime.saturating_sub(started) + TICK {
        return Err(MapProblem::Stale);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use nix::sys::memfd::{MFdFlags, memfd_create};

    use super::*;

    fn empty() -> MapFile {
        MapFile::new(memfd_create("map", MFdFlags::empty()).unwrap().into())
    }

    fn write(map: &mut MapFile, offset: u64, text: &str) {
        map.file.write_all_at(text.as_bytes(), offset).unwrap();
        map.catch_up().unwrap();
    }

    fn name(map: &MapFile, address: u64) -> Option<&str> {
        map.entries.name_at(address).map(|name| &**name)
    }

    #[test]
    fn half_a_line_waits_for_its_end() {
        let mut map = empty();
        write(&mut map, 0, "10 8 par");
        assert_eq!(name(&map, 0x10), None);
        write(&mut map, 8, "se\n");
        assert_eq!(name(&map, 0x10), Some("parse"));
    }

    #[test]
    fn a_map_that_is_written_anew_loses_its_old_entries() {
        let mut map = empty();
        write(&mut map, 0, "10 8 old\n");
        write(&mut map, 0, "20 8 new\n30 8 more\n");
        assert_eq!([name(&map, 0x10), name(&map, 0x20)], [None, Some("new")]);
    }

    #[test]
    fn only_the_end_of_a_huge_map_is_read() {
        let mut map = empty();
        write(&mut map, 0, "10 8 first\n");
        write(&mut map, 1 << 40, "\n20 8 last\n");
        assert_eq!([name(&map, 0x10), name(&map, 0x20)], [None, Some("last")]);
    }

    #[test]
    fn the_rest_of_an_endless_line_is_no_entry() {
        let mut map = empty();
        write(&mut map, 0, &"x".repeat(2 * LONGEST_LINE));
        write(&mut map, 2 * LONGEST_LINE as u64, "10 8 rest\n");
        assert_eq!(name(&map, 0x10), None);
    }
}
