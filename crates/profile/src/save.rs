//! Writes files whole or not at all.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Profile;
use crate::escape::escape_path;

/// Linux's own limit on a chain of symbolic links.
const MAX_LINKS: usize = 40;
/// The same on every Unix. It has no [`ErrorKind`].
const EMFILE: i32 = 24;

/// Why a file could not be written. The message is complete: it names the file, the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[error("can't write {}: {}", escape_path(.path), explain(.cause))]
pub struct SaveError {
    path: PathBuf,
    cause: io::Error,
}

impl SaveError {
    /// What kind of failure it was: [`ErrorKind::BrokenPipe`] when the reader has gone, for example.
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }
}

fn explain(cause: &io::Error) -> String {
    match cause.kind() {
        ErrorKind::NotFound => {
            "its directory does not exist or takes no files; create it, or choose another path".into()
        }
        ErrorKind::IsADirectory => "it is a directory; add a file name".into(),
        ErrorKind::PermissionDenied => "permission denied for it or its directory; choose another path".into(),
        ErrorKind::StorageFull => "the device is full; free some space, or choose another path".into(),
        ErrorKind::QuotaExceeded => "your disk quota is full; free some space, or choose another path".into(),
        ErrorKind::FileTooLarge => "it would pass the limit on file size; raise `ulimit -f`".into(),
        _ if cfg!(unix) && cause.raw_os_error() == Some(EMFILE) => {
            "no descriptor is free; raise the limit on open files, `ulimit -n`".into()
        }
        _ => format!("{cause}; choose another path"),
    }
}

impl Profile {
    /// Saves the profile as JSON, with [`write_whole`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), SaveError> {
        write_whole(path, self.to_json())
    }
}

/// Writes a file that only its owner can read, so that it appears whole or not at all.
///
/// Symbolic links are followed and kept. Devices, pipes and open descriptors such as `/dev/stdout` can't be replaced,
/// so they are simply written to.
pub fn write_whole(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<(), SaveError> {
    let (path, contents) = (path.as_ref(), contents.as_ref());
    let send = |stream: &mut dyn Write| stream.write_all(contents).and_then(|()| stream.flush());
    let written = Destination::of(path).and_then(|destination| match destination {
        Destination::Stdout => send(&mut io::stdout().lock()),
        Destination::Stderr => send(&mut io::stderr().lock()),
        Destination::Stream => send(&mut append_to(path)?),
        Destination::File(target) => {
            let (draft, mut file) = Draft::beside(&target)?;
            send(&mut file)?;
            file.sync_all()?;
            drop(file);
            fs::rename(&draft.0, target)
        }
    });
    written.map_err(|cause| SaveError { path: path.to_owned(), cause })
}

/// Finds out whether [`write_whole`] could write here. It leaves nothing behind and changes no file.
pub fn check_writable(path: impl AsRef<Path>) -> Result<(), SaveError> {
    let path = path.as_ref();
    let checked = Destination::of(path).and_then(|destination| match destination {
        Destination::Stdout | Destination::Stderr => Ok(()),
        Destination::Stream => match path.metadata()? {
            // Opening a pipe would wait for a reader, and closing it would end that reader's input.
            pipe if is_pipe(&pipe) && pipe.permissions().readonly() => Err(ErrorKind::PermissionDenied.into()),
            pipe if is_pipe(&pipe) => Ok(()),
            _ => append_to(path).map(drop),
        },
        // A full disk still takes an empty file.
        Destination::File(target) => Draft::beside(&target).and_then(|(_draft, mut file)| file.write_all(b"\n")),
    });
    checked.map_err(|cause| SaveError { path: path.to_owned(), cause })
}

enum Destination {
    Stdout,
    Stderr,
    /// A device, a pipe or another open descriptor.
    Stream,
    /// A regular file, which may not exist yet, with no link left to follow.
    File(PathBuf),
}

impl Destination {
    fn of(path: &Path) -> io::Result<Self> {
        if path.as_os_str().is_empty() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "a file with an empty name"));
        }
        // The system follows the links first, so that one it refuses to follow is not followed below either.
        let regular = match path.metadata() {
            Ok(metadata) if metadata.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(metadata) => metadata.is_file(),
            Err(error) if error.kind() == ErrorKind::NotFound => true,
            Err(error) => return Err(error),
        };
        let mut target = path.to_owned();
        for _ in 0..=MAX_LINKS {
            if let Some(descriptor) = Self::descriptor(&target) {
                return Ok(descriptor);
            }
            match target.read_link() {
                Ok(next) => target = directory_of(&target).join(next),
                Err(_) if !regular => return Ok(Self::Stream),
                Err(_) if !ends_in_file_name(&target) => return Err(ErrorKind::IsADirectory.into()),
                Err(_) => return Ok(Self::File(target)),
            }
        }
        Err(io::Error::other("too many levels of symbolic links"))
    }

    /// A descriptor may lead to a regular file, but replacing that would discard what its holder wrote and will write.
    fn descriptor(path: &Path) -> Option<Self> {
        let directory = directory_of(path).canonicalize().ok()?;
        let ours = Path::new("/dev/fd").canonicalize().is_ok_and(|descriptors| descriptors == directory);
        match path.file_name()?.to_str()? {
            "1" if ours => Some(Self::Stdout),
            "2" if ours => Some(Self::Stderr),
            _ => (ours || directory.starts_with("/proc") && directory.ends_with("fd")).then_some(Self::Stream),
        }
    }
}

/// The name of a file that is being written. Whatever is still there when it is dropped is removed.
struct Draft(PathBuf);

impl Draft {
    fn beside(target: &Path) -> io::Result<(Self, File)> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        // Renaming would replace a file that its owner has made read-only.
        match append_to(target) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let mut options = OpenOptions::new();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        loop {
            let name = format!(".slowcall-{}-{}.tmp", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
            let path = directory_of(target).join(name);
            match options.open(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                opened => return opened.map(|file| (Self(path), file)),
            }
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // This fails once the draft has been renamed, as it should.
        let _ = fs::remove_file(&self.0);
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).open(path)
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// `Path::file_name` overlooks a final `/` or `/.`.
fn ends_in_file_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes()))
}

#[cfg(unix)]
fn is_pipe(metadata: &Metadata) -> bool {
    std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type())
}

/// There is no telling a pipe from a device here, so neither is opened early.
#[cfg(not(unix))]
fn is_pipe(metadata: &Metadata) -> bool {
    !metadata.is_file()
}
