//! Where debug files are kept, and how one is opened.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::root::{Root, open_if_regular, open_name, path_to};
use crate::elf::{Elf, Error};

pub(super) const DEBUG_ROOT: &str = "/usr/lib/debug";

/// A debug file that is mapped.
pub(super) struct Found {
    pub elf: Elf,
    /// With symbolic links resolved.
    pub real_path: PathBuf,
}

/// Maps what is at a path that another file names: first in the root of the module's process, and then in ours.
///
/// Either may be from another build. An empty file counts as none: debuginfod leaves one where the server had none.
pub(super) fn map(root: Option<&Root>, path: &Path) -> impl Iterator<Item = Result<Found, Error>> {
    let roots = root.map(Some).into_iter().chain([None]);
    roots.filter_map(move |root| {
        let file = match root.map_or_else(|| open_ours(path), |root| root.open(path)) {
            Ok(file) if file.metadata().is_ok_and(|about| about.len() > 0) => file,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && root.is_none() && path.exists() => {
                return Some(Err(error.into()));
            }
            _ => return None,
        };
        Some(Elf::map(&file).map(|elf| Found { elf, real_path: real_path(root, &file, path) }))
    })
}

fn open_ours(path: &Path) -> io::Result<File> {
    open_if_regular(&open_name(path)?)
}

/// The path within `root` of a file that was opened as `path`, with symbolic links resolved.
pub(crate) fn real_path(root: Option<&Root>, file: &File, path: &Path) -> PathBuf {
    let shown = fs::read_link(path_to(file)).or_else(|_| path.canonicalize()).unwrap_or_else(|_| path.into());
    root.map(|root| root.inner_path(&shown)).unwrap_or(shown)
}

/// Where a distribution installs the debug file for this build id, which is not empty.
pub(super) fn installed_path(build_id: &[u8]) -> PathBuf {
    let (first, rest) = build_id.split_at(1);
    format!("{DEBUG_ROOT}/.build-id/{}/{}.debug", hex(first), hex(rest)).into()
}

/// Where debuginfod keeps its download for this build id.
pub(super) fn downloaded_paths(build_id: &[u8]) -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = match variable("DEBUGINFOD_CACHE_PATH") {
        Some(cache) => [Some(cache), None],
        None => {
            let home = variable("HOME");
            let caches = variable("XDG_CACHE_HOME").or_else(|| Some(home.as_ref()?.join(".cache")));
            [caches.map(|caches| caches.join("debuginfod_client")), home.map(|h| h.join(".debuginfod_client_cache"))]
        }
    };
    caches.into_iter().flatten().map(|cache| cache.join(hex(build_id)).join("debuginfo")).collect()
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_id_s_first_byte_names_its_folder() {
        assert_eq!(installed_path(&[0x0a, 0xbc, 0x01]), Path::new("/usr/lib/debug/.build-id/0a/bc01.debug"));
    }
}
