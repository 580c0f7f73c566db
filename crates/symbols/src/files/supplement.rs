//! Finds the file into which `dwz` moved the DWARF that several files share.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::Reader;

use super::Root;
use super::locations::{downloaded_paths, installed_path, map};
use crate::elf::{Elf, c_string};

/// What came of looking for a supplement.
pub(crate) enum Supplement {
    Unneeded,
    Found(Elf),
    Missing(PathBuf),
}

impl Supplement {
    pub fn file(&self) -> Option<&Elf> {
        if let Self::Found(file) = self { Some(file) } else { None }
    }
}

/// Finds the supplement of `file`, which is at `real_path`.
pub(super) fn supplement(file: &Elf, root: Option<&Root>, real_path: &Path) -> Supplement {
    let Some((name, id)) = gnu_supplement_link(file).or_else(|| standard_supplement_link(file)) else {
        return Supplement::Unneeded;
    };
    let linked = real_path.with_file_name(OsStr::from_bytes(name));
    let has_id = |found: &Elf| match standard_supplement_link(found) {
        // A supplement has the same section as the files that link to it, but without a name.
        Some((name, checksum)) => name.is_empty() && checksum == id,
        None => found.build_id() == Some(id),
    };
    let mut candidates = vec![linked.clone()];
    if !id.is_empty() {
        candidates.push(installed_path(id));
        candidates.extend(downloaded_paths(id));
    }
    match candidates.iter().flat_map(|path| map(root, path)).flatten().map(|found| found.elf).find(has_id) {
        Some(found) => Supplement::Found(found),
        None => Supplement::Missing(linked),
    }
}

/// The supplement's name and build id.
fn gnu_supplement_link(file: &Elf) -> Option<(&[u8], &[u8])> {
    let link = file.section_bytes(".gnu_debugaltlink")?;
    let name = c_string(link)?;
    Some((name, link.get(name.len() + 1..)?))
}

/// The supplement's name and checksum, as in section 7.3.6 of DWARF 5.
fn standard_supplement_link(file: &Elf) -> Option<(&[u8], &[u8])> {
    let mut link = gimli::EndianSlice::new(file.debug_bytes(".debug_sup"), gimli::LittleEndian);
    let _version = link.read_u16().ok()?;
    let _is_supplement = link.read_u8().ok()?;
    let name = link.read_null_terminated_slice().ok()?;
    let length = usize::try_from(link.read_uleb128().ok()?).ok()?;
    Some((name.slice(), link.slice().get(..length)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::elf::fixture::file_with;

    /// Looks for a DWARF 5 supplement with the checksum `ab`, where there is one with `checksum`.
    fn supplement_with(checksum: &[u8; 2]) -> Supplement {
        let folder = tempfile::tempdir().unwrap();
        let shared = file_with(&[(".debug_sup", &[&b"\x05\0\x01\0\x02"[..], checksum].concat())]);
        std::fs::write(folder.path().join("shared"), shared.bytes()).unwrap();
        supplement(&file_with(&[(".debug_sup", b"\x05\0\0shared\0\x02ab")]), None, &folder.path().join("program"))
    }

    #[test]
    fn a_standard_supplement_is_found_beside_its_file() {
        assert!(matches!(supplement_with(b"ab"), Supplement::Found(_)));
    }

    #[test]
    fn a_supplement_from_another_build_is_missing() {
        assert!(matches!(supplement_with(b"xy"), Supplement::Missing(path) if path.ends_with("shared")));
    }
}
