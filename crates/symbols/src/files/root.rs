//! The root of a process that sees other files than we do, as one in a container does.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// Each takes a descriptor for good, and a build may start any number of sandboxes.
const MOST_ROOTS: usize = 64;

/// Another root than ours. It stays open, since its files may be needed after its processes have ended.
pub struct Root {
    identity: Identity,
    folder: File,
    /// What the kernel puts before the paths of its files when it shows them to us: the folder of a `chroot`, or `/`.
    prefix: PathBuf,
}

/// Two mount namespaces may have the same folder as their root, and other files below it.
#[derive(PartialEq, Eq)]
struct Identity {
    namespace: PathBuf,
    device: u64,
    inode: u64,
}

impl Identity {
    fn of(process: &Path) -> io::Result<Self> {
        let about = process.join("root").metadata()?;
        Ok(Self { namespace: process.join("ns/mnt").read_link()?, device: about.dev(), inode: about.ino() })
    }
}

impl Root {
    /// The root of a process, unless that is ours or can't be opened.
    pub fn of(pid: u32) -> Option<&'static Self> {
        static KNOWN: Mutex<Vec<&Root>> = Mutex::new(Vec::new());
        let process = PathBuf::from(format!("/proc/{pid}"));
        let identity = Identity::of(&process).ok()?;
        if identity == Identity::of(Path::new("/proc/self")).ok()? {
            return None;
        }
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(root) = known.iter().find(|root| root.identity == identity) {
            return Some(root);
        }
        if known.len() == MOST_ROOTS {
            return None;
        }
        known.push(Box::leak(Box::new(Self::new(&process.join("root"), identity).ok()?)));
        known.last().copied()
    }

    fn new(path: &Path, identity: Identity) -> io::Result<Self> {
        let folder = File::options().read(true).custom_flags(libc::O_PATH).open(path)?;
        let prefix = fs::read_link(path_to(&folder))?;
        Ok(Self { identity, folder, prefix })
    }

    /// The path that its processes have for a file that the kernel shows to us as `shown`.
    pub fn inner_path(&self, shown: &Path) -> PathBuf {
        shown.strip_prefix(&self.prefix).map_or_else(|_| shown.into(), |rest| Path::new("/").join(rest))
    }

    /// Opens the regular file that its processes have at `path`. No link leads out of the root.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        // Opening a device or a pipe can have effects, so at first only the name is opened.
        let name = self.find(path)?;
        crate::elf::require_regular(&name)?;
        crate::elf::open(&path_to(&name))
    }

    fn find(&self, path: &Path) -> io::Result<File> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        let flags = (libc::O_PATH | libc::O_CLOEXEC) as u64;
        // The flags, the mode and the rules of a `struct open_how`.
        let how = [flags, 0, libc::RESOLVE_IN_ROOT | libc::RESOLVE_NO_MAGICLINKS];
        // SAFETY: the call only reads the path and `how`, and nothing else has the descriptor that it makes.
        unsafe {
            match libc::syscall(libc::SYS_openat2, self.folder.as_raw_fd(), path.as_ptr(), &how, size_of_val(&how)) {
                -1 => Err(io::Error::last_os_error()),
                number => Ok(File::from_raw_fd(number as i32)),
            }
        }
    }
}

/// A link to an open file.
pub(crate) fn path_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn root_at(folder: &Path) -> Root {
        Root::new(folder, Identity::of(Path::new("/proc/self")).unwrap()).unwrap()
    }

    #[test]
    fn our_own_root_is_none() {
        assert!(Root::of(std::process::id()).is_none());
    }

    #[test]
    fn an_absolute_link_is_followed_from_the_root() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("etc")).unwrap();
        fs::write(folder.path().join("etc/passwd"), "theirs").unwrap();
        symlink("/etc/passwd", folder.path().join("link")).unwrap();
        let file = root_at(folder.path()).open(Path::new("/link")).unwrap();
        assert_eq!(io::read_to_string(file).unwrap(), "theirs");
    }

    #[test]
    fn the_folder_of_a_chroot_is_no_part_of_an_inner_path() {
        let folder = tempfile::tempdir().unwrap();
        let shown = folder.path().canonicalize().unwrap().join("usr/lib/libc.so.6");
        assert_eq!(root_at(folder.path()).inner_path(&shown), Path::new("/usr/lib/libc.so.6"));
    }

    #[test]
    fn a_file_that_was_opened_before_a_chroot_keeps_its_path() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(root_at(folder.path()).inner_path(Path::new("/usr/sbin/sshd")), Path::new("/usr/sbin/sshd"));
    }
}
