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
    /// Its mount's id and its inode. The id is not used again while the folder is open, as a namespace's number is.
    identity: (String, u64),
    folder: File,
    /// What the kernel puts before the paths of its files when it shows them to us: the folder of a `chroot`, or `/`.
    prefix: PathBuf,
}

impl Root {
    /// The root of a process, for a file of it that the kernel shows to us as `shown`. `None` if the root is ours or
    /// can't be opened, or if the file lies outside it: an open root can't be unmounted, any more than a mapped file's.
    pub fn of(pid: u32, shown: &Path) -> Option<&'static Self> {
        static KNOWN: Mutex<Vec<&Root>> = Mutex::new(Vec::new());
        let root = Self::new(format!("/proc/{pid}/root").as_ref()).ok()?;
        if !shown.starts_with(&root.prefix) || root.identity == Self::new(Path::new("/")).ok()?.identity {
            return None;
        }
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(same) = known.iter().find(|known| known.identity == root.identity) {
            return Some(same);
        }
        if known.len() == MOST_ROOTS {
            return None;
        }
        known.push(Box::leak(Box::new(root)));
        known.last().copied()
    }

    fn new(path: &Path) -> io::Result<Self> {
        let folder = open_name(path)?;
        let prefix = fs::read_link(path_to(&folder))?;
        let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", folder.as_raw_fd()))?;
        let mount = about.lines().find(|line| line.starts_with("mnt_id:")).ok_or(io::ErrorKind::Unsupported)?;
        let identity = (mount.to_owned(), folder.metadata()?.ino());
        Ok(Self { identity, folder, prefix })
    }

    /// The path that its processes have for a file that the kernel shows to us as `shown`.
    pub fn inner_path(&self, shown: &Path) -> PathBuf {
        shown.strip_prefix(&self.prefix).map_or_else(|_| shown.into(), |rest| Path::new("/").join(rest))
    }

    /// Opens the regular file that its processes have at `path`. No link leads out of the root.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        open_if_regular(&self.find(path)?)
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

pub(super) fn open_name(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open(path)
}

/// Opening a device or a pipe can have effects, so at first only a file's name is opened.
pub(super) fn open_if_regular(name: &File) -> io::Result<File> {
    crate::elf::require_regular(name)?;
    crate::elf::open(&path_to(name))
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
        Root::new(folder).unwrap()
    }

    #[test]
    fn our_own_root_is_none() {
        assert!(Root::of(std::process::id(), Path::new("/bin/sh")).is_none());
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
