//! Finds the files that hold what was stripped from a module.

use std::env;
use std::ffi::OsStr;
use std::io::Cursor;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::Reader;

use crate::elf::{self, Elf, Error, c_string};
use crate::table::Table;

const DEBUG_ROOT: &str = "/usr/lib/debug";
const LARGEST_MINI_DEBUG_INFO: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Search {
    pub found: Option<(Elf, PathBuf)>,
    pub problem: Option<String>,
}

/// Looks where gdb does: by build id, then by debug link, then among debuginfod's downloads.
pub(crate) fn search(module: &Elf, real_path: &Path) -> Search {
    if Table::symtab(module).is_some() && module.debug_section(".debug_info").is_some() {
        return Search::default();
    }
    let (build_id, link) = (module.build_id(), debug_link(module));
    let mut candidates: Vec<_> = build_id.map(installed_path).into_iter().collect();
    if let (Some((name, _)), Some(folder)) = (link, real_path.parent()) {
        let mirror = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        candidates.extend([folder.join(name), folder.join(".debug").join(name), mirror.join(name)]);
    }
    candidates.extend(build_id.into_iter().flat_map(downloaded_paths));

    let mut problem = None;
    for path in candidates.into_iter().filter(|path| path != real_path) {
        let fault = match map(&path) {
            // debuginfod leaves an empty file to remember that the server had none.
            Err(_) if !path.metadata().is_ok_and(|metadata| metadata.len() > 0) => continue,
            Err(error) => error.to_string(),
            Ok(file) => match fault_of(&file, build_id, link.map(|(_, checksum)| checksum)) {
                Some(fault) => fault.to_owned(),
                None => return Search { found: Some((file, path)), problem: None },
            },
        };
        problem.get_or_insert(format!("the debug file {path:?} was ignored: it {fault}"));
    }
    Search { found: None, problem }
}

/// Build ids settle it where both files have one, which spares reading the whole file for its checksum.
fn fault_of(file: &Elf, build_id: Option<&[u8]>, checksum: Option<u32>) -> Option<&'static str> {
    match (build_id, file.build_id()) {
        _ if file.sections().is_empty() => Some("is truncated or corrupt; rebuild or reinstall it"),
        (Some(ours), Some(theirs)) if ours == theirs => None,
        (Some(_), Some(_)) => Some("has the wrong build id; install the one from the same build"),
        _ if checksum == Some(crc32fast::hash(file.bytes())) => None,
        _ => Some("has the wrong checksum; install the one from the same build"),
    }
}

/// The file into which `dwz` moved the DWARF that several files share.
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

/// Finds the supplement of `file`, which is at `path`.
pub(crate) fn supplement(file: &Elf, path: &Path) -> Supplement {
    let Some((name, id)) = gnu_supplement_link(file).or_else(|| standard_supplement_link(file)) else {
        return Supplement::Unneeded;
    };
    let real_path = path.canonicalize().unwrap_or_else(|_| path.into());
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
    match candidates.iter().filter_map(|path| map(path).ok()).find(has_id) {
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

/// The compressed symbol table that Fedora and its relatives leave in stripped files.
pub(crate) fn mini_debug_info(module: &Elf) -> Option<Elf> {
    let mut compressed = module.section_bytes(".gnu_debugdata")?;
    // The buffer's pages are not touched until they are written, and its end stops a file that inflates without limit.
    let mut inflated = vec![0; LARGEST_MINI_DEBUG_INFO];
    let mut output = Cursor::new(inflated.as_mut_slice());
    lzma_rs::xz_decompress(&mut compressed, &mut output).ok()?;
    let length = output.position() as usize;
    inflated.truncate(length);
    inflated.shrink_to_fit();
    Elf::parse(inflated).ok()
}

/// Maps a file that another names. Only a regular file is opened, since opening a device can have effects.
pub(crate) fn map(path: &Path) -> Result<Elf, Error> {
    if !path.metadata()?.is_file() {
        return Err(Error::NotElf);
    }
    Elf::map(&elf::open(path)?)
}

fn debug_link(module: &Elf) -> Option<(&OsStr, u32)> {
    let section = module.section_bytes(".gnu_debuglink")?;
    let name = c_string(section)?;
    let checksum = section.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
    Some((Path::new(OsStr::from_bytes(name)).file_name()?, u32::from_le_bytes(*checksum)))
}

fn installed_path(build_id: &[u8]) -> PathBuf {
    let (first, rest) = build_id.split_at(1);
    format!("{DEBUG_ROOT}/.build-id/{}/{}.debug", hex(first), hex(rest)).into()
}

fn downloaded_paths(build_id: &[u8]) -> Vec<PathBuf> {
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
    use crate::elf::tests::file_with;

    /// Looks for a DWARF 5 supplement with the checksum `ab`, where there is one with `checksum`.
    fn supplement_with(checksum: &[u8; 2]) -> Supplement {
        let folder = tempfile::tempdir().unwrap();
        let shared = file_with(&[(".debug_sup", &[&b"\x05\0\x01\0\x02"[..], checksum].concat())]);
        std::fs::write(folder.path().join("shared"), shared.bytes()).unwrap();
        supplement(&file_with(&[(".debug_sup", b"\x05\0\0shared\0\x02ab")]), &folder.path().join("program"))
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
