//! Recorder memory that other processes can be given.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use memmap2::MmapRaw;
use slowcall_protocol::{Command, recording_options};
use slowcall_read::{Origin, Timebase, counter_is_reliable};
use slowcall_record::{Recorder, Region, Settings, Word, clock};

use super::Agent;
use super::file::{check_file_size, memory_file, seal};

/// A recording's memory and its clock.
#[derive(Debug)]
pub struct Recording {
    /// Borrows `mapping`, and is handed out only for as long as `self` is borrowed.
    recorder: Recorder<'static>,
    mapping: MmapRaw,
    file: File,
    uses_counter: bool,
    origin: Origin,
}

impl Recording {
    /// Starts a recording. The rate of the clock in `settings` is ignored.
    pub fn new(mut settings: Settings) -> io::Result<Self> {
        Self::check_capacity(settings.capacity)?;
        if let Some(refusal) = slowcall_intercept::machine::refusal() {
            return Err(io::Error::other(refusal));
        }
        let file = memory_file(c"slowcall-recording", 0)?;
        file.set_len(Region::mapping_size(settings.capacity as usize) as u64)?;
        // A target that shrank the file would make the reader fault.
        seal(&file, libc::F_SEAL_SHRINK | libc::F_SEAL_GROW)?;
        let mapping = MmapRaw::map_raw(&file)?;
        // SAFETY: the pages are aligned, live as long as `mapping`, and are reached through atomics alone.
        let words = unsafe { std::slice::from_raw_parts(mapping.as_ptr().cast(), mapping.len() / size_of::<Word>()) };
        let region = Region::new(words).ok_or_else(|| io::Error::other("the size of the recording is out of range"))?;
        let uses_counter = counter_is_reliable();
        let origin = Origin::now(|| now(uses_counter));
        settings.ticks_per_microsecond = origin.rough_ticks_per_microsecond(|| now(uses_counter));
        Ok(Self { recorder: Recorder::create(region, settings), mapping, file, uses_counter, origin })
    }

    /// Fails unless the limit on file size allows a recording of this capacity.
    pub fn check_capacity(capacity: u32) -> io::Result<()> {
        check_file_size("the recording", Region::mapping_size(capacity as usize) as u64)
    }

    /// The view of its memory.
    pub fn recorder(&self) -> &Recorder<'_> {
        &self.recorder
    }

    /// The present, in the ticks of its clock.
    pub fn now(&self) -> u64 {
        now(self.uses_counter)
    }

    /// How its ticks convert, as of now.
    pub fn timebase(&self) -> Timebase {
        if self.uses_counter { self.origin.measured(clock::counter) } else { self.origin.exact(self.now()) }
    }

    /// The inode of its file, by which the processes that have it mapped can be found.
    pub fn inode(&self) -> io::Result<u64> {
        Ok(std::os::unix::fs::MetadataExt::ino(&self.file.metadata()?))
    }

    /// Whether its clock is the CPU's counter.
    pub fn uses_counter(&self) -> bool {
        self.uses_counter
    }

    /// Has an agent record here, with these [`recording_options`], and gives the recording slot.
    pub fn open_in_agent(&self, agent: &mut dyn Agent, options: u64) -> io::Result<u64> {
        self.open_in_agent_on(&self.file, agent, options)
    }

    /// Opens it in an agent, so that [`Recording::is_mapped_by_agents`] knows of that process and of all its forks.
    pub fn open_tracked_in_agent(&self, agent: &mut dyn Agent, options: u64) -> io::Result<u64> {
        // A lock belongs to an open file description, which lasts as long as any mapping that was made from it.
        let reopened =
            File::options().read(true).write(true).open(format!("/proc/self/fd/{}", self.file.as_raw_fd()))?;
        reopened.lock_shared()?;
        self.open_in_agent_on(&reopened, agent, options)
    }

    /// Whether any process still has the recording from [`Recording::open_tracked_in_agent`].
    pub fn is_mapped_by_agents(&self) -> bool {
        let locked = self.file.try_lock();
        let _ = self.file.unlock();
        matches!(locked, Err(TryLockError::WouldBlock))
    }

    fn open_in_agent_on(&self, file: &File, agent: &mut dyn Agent, options: u64) -> io::Result<u64> {
        let options = options | if self.uses_counter { recording_options::COUNTER } else { 0 };
        let reply =
            agent.execute(&Command::OpenRecording { size: self.mapping.len() as u64, options }, Some(file.as_fd()))?;
        slowcall_protocol::OpenFailure::read_reply(&reply).map_err(io::Error::other)
    }
}

fn now(uses_counter: bool) -> u64 {
    if uses_counter {
        return clock::counter();
    }
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
