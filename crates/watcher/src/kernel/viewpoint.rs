//! The files as a process sees them, even after it has ended.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Instant, SystemTime};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::prctl;
use nix::sys::statfs::{PROC_SUPER_MAGIC, SYSFS_MAGIC, fstatfs};
use slowcall_process::Process;

use super::user::User;

/// A process's root folder.
#[derive(Debug)]
pub struct Root {
    /// The device and the inode of the folder, and of the process's mount namespace.
    identity: [(u64, u64); 2],
    reach: Reach,
}

/// How a root is found again.
#[derive(Debug)]
enum Reach {
    /// It is in slowcall's own mount namespace. Held open, it could not be unmounted.
    ByPath(PathBuf),
    /// Without the namespace, a container's volumes would be unmounted as its last process ends.
    Held { folder: File, _namespace: File },
}

fn identify(about: fs::Metadata) -> (u64, u64) {
    (about.dev(), about.ino())
}

impl Root {
    fn of(process: Process) -> io::Result<Self> {
        let paths = |process: Process| [process.path("root"), process.path("ns/mnt")];
        let identity_of = |[folder, namespace]: [PathBuf; 2]| {
            io::Result::Ok([folder.metadata()?, namespace.metadata()?].map(identify))
        };
        let identity = identity_of(paths(process))?;
        let [_, own_namespace] = identity_of(paths(Process { pid: std::process::id() }))?;
        let [folder, namespace] = paths(process);
        if identity[1] == own_namespace {
            return Ok(Self { identity, reach: Reach::ByPath(fs::read_link(folder)?) });
        }
        let [folder, namespace] = [open_name(&folder)?, File::open(namespace)?];
        Ok(Self {
            identity: [folder.metadata()?, namespace.metadata()?].map(identify),
            reach: Reach::Held { folder, _namespace: namespace },
        })
    }

    fn folder(&self) -> io::Result<File> {
        let folder = match &self.reach {
            Reach::ByPath(path) => open_name(path)?,
            Reach::Held { folder, .. } => folder.try_clone()?,
        };
        if identify(folder.metadata()?) == self.identity[0] { Ok(folder) } else { Err(io::ErrorKind::NotFound.into()) }
    }
}

fn open_name(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open(path)
}

impl PartialEq for Root {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Viewpoint {
    pub root: Arc<Root>,
    /// As the process would name it. `None` if that is outside its root.
    working_folder: Option<PathBuf>,
    user: User,
}

/// What a file held, and when that was written.
pub struct Contents {
    pub bytes: Vec<u8>,
    pub modified: SystemTime,
}

/// The time for reading is up, as on a dead file server.
pub struct TimedOut;

impl Viewpoint {
    pub fn of(process: Process) -> io::Result<Self> {
        let root_path = fs::read_link(process.path("root"))?;
        let working_path = fs::read_link(process.path("cwd"))?;
        Ok(Self {
            root: Arc::new(Root::of(process)?),
            working_folder: working_path.strip_prefix(root_path).ok().map(|inner| Path::new("/").join(inner)),
            user: User::of(process).ok_or(io::ErrorKind::NotFound)?,
        })
    }

    /// `None` unless it is a regular file of at most `largest` bytes that the process's user may read.
    pub fn read(&self, path: &Path, largest: u64, deadline: Instant) -> Result<Option<Contents>, TimedOut> {
        let (sender, outcome) = mpsc::channel();
        let viewpoint = self.clone();
        let path = path.to_owned();
        let read = move || {
            // The target's user need not be able to reach its own root from ours.
            let Ok(root) = viewpoint.root.folder() else { return };
            // A change of ids clears this flag for the whole process, which hides the agent's file from new programs.
            let was_dumpable = prctl::get_dumpable() == Ok(true);
            let is_that_user = viewpoint.user.become_in_this_thread();
            if was_dumpable {
                let _ = prctl::set_dumpable(true);
            }
            if is_that_user && let Some(contents) = viewpoint.read_here(&root, &path, largest) {
                let _ = sender.send(contents);
            }
        };
        drop(thread::Builder::new().name("slowcall-source".into()).spawn(read));
        match outcome.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(contents) => Ok(Some(contents)),
            Err(mpsc::RecvTimeoutError::Disconnected) => Ok(None),
            Err(mpsc::RecvTimeoutError::Timeout) => Err(TimedOut),
        }
    }

    fn read_here(&self, root: &File, path: &Path, largest: u64) -> Option<Contents> {
        let path = if path.is_absolute() { path.to_owned() } else { self.working_folder.as_ref()?.join(path) };
        // This opens only the name. Opening a FIFO or a device can have effects.
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC);
        let how = how.resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
        let name = File::from(openat2(root, &path, how).ok()?);
        let about = name.metadata().ok()?;
        // The kernel's own files pass for regular ones. Those of its other file systems claim to be empty.
        let is_kernels = [PROC_SUPER_MAGIC, SYSFS_MAGIC].contains(&fstatfs(&name).ok()?.filesystem_type());
        if !about.is_file() || is_kernels || !(1..=largest).contains(&about.len()) {
            return None;
        }
        // Without the flag, a lease on the file would hold this up.
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let file = options.open(format!("/proc/self/fd/{}", name.as_raw_fd())).ok()?;
        let mut bytes = Vec::new();
        file.take(about.len()).read_to_end(&mut bytes).ok()?;
        Some(Contents { bytes, modified: name.metadata().ok()?.modified().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn is_read(path: &str, largest: u64) -> bool {
        let viewpoint = Viewpoint::of(Process { pid: std::process::id() }).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        viewpoint.read(Path::new(path), largest, deadline).ok().unwrap().is_some()
    }

    #[test]
    fn a_relative_path_starts_at_the_working_folder() {
        assert!(is_read("src/lib.rs", u64::MAX));
    }

    #[test]
    fn a_large_file_is_not_read() {
        assert!(!is_read("src/lib.rs", 10));
    }

    #[test]
    fn nothing_but_a_regular_file_is_read() {
        assert_eq!(
            ["src", "/dev/zero", "/proc/self/status", "/proc/self/exe"].map(|path| is_read(path, u64::MAX)),
            [false; 4]
        );
    }
}
