//! Reads a profile from a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::escape::escape_path;
use crate::json::{MAX_SIZE, ParseError, starts_foreign};
use crate::model::Profile;

/// Enough to refuse a device or a stream of something else without reading it to the limit.
const HEAD: u64 = 64;

/// Why a file could not be loaded. The message is complete: it names the file, the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// There is no such file.
    #[error("can't read {}: there is no such file; check the name, or record it with `slowcall run`", escape_path(.0))]
    Missing(PathBuf),
    /// The path is a directory.
    #[error("can't read {}: it is a directory; name the profile in it (slowcall.json by default)", escape_path(.0))]
    Directory(PathBuf),
    /// The system refused.
    #[error("can't read {}: {}{}", escape_path(.0), .1, read_hint(.1))]
    Io(PathBuf, io::Error),
    /// The contents are not a profile that can be used.
    #[error("can't read {}: {}", escape_path(.0), .1)]
    Parse(PathBuf, ParseError),
}

fn read_hint(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "; a profile is private to the user who recorded it, so read it as that user"
        }
        _ => "",
    }
}

impl Profile {
    /// Reads a profile from a file or a pipe, as [`from_json`](Self::from_json) does.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        let path = path.as_ref();
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => LoadError::Missing(path.to_owned()),
            _ => LoadError::Io(path.to_owned(), error),
        };
        let refused = |error| LoadError::Parse(path.to_owned(), error);

        let metadata = path.metadata().map_err(failed)?;
        if metadata.is_dir() {
            return Err(LoadError::Directory(path.to_owned()));
        }
        if metadata.len() > MAX_SIZE {
            return Err(refused(ParseError::TooLarge));
        }
        let mut file = File::open(path).map_err(failed)?.take(MAX_SIZE + 1);
        let mut bytes = Vec::new();
        file.by_ref().take(HEAD).read_to_end(&mut bytes).map_err(failed)?;
        if starts_foreign(&bytes) {
            return Err(refused(ParseError::Foreign));
        }
        file.read_to_end(&mut bytes).map_err(failed)?;
        Self::from_json(bytes).map_err(refused)
    }
}
