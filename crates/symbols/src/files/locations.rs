//! Where debug files are kept, and how one is opened.

use std::env;
use std::path::{Path, PathBuf};

use crate::elf::{self, Elf, Error};

pub(super) const DEBUG_ROOT: &str = "/usr/lib/debug";
/// Maps a file that another names. Only a regular file is opened, since opening a device can have effects.
pub(super) fn map(path: &Path) -> Result<Elf, Error> {
    if !path.metadata()?.is_file() {
        return Err(Error::NotElf);
    }
    Elf::map(&elf::open(path)?)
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
