//! Finds what was stripped from a module: its separate debug file, or its compressed symbol table.

use std::ffi::OsStr;
use std::io::Cursor;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Root;
use super::locations::{DEBUG_ROOT, Found, downloaded_paths, installed_path, map};
use crate::elf::{Elf, Table, c_string};

const LARGEST_MINI_DEBUG_INFO: usize = 64 << 20;

/// What came of looking for a separate debug file.
#[derive(Default)]
pub(super) struct Search {
    pub found: Option<Found>,
    /// Why a file was ignored, if none was accepted.
    pub problem: Option<String>,
}

/// Looks where gdb does: by build id, then by debug link, then among debuginfod's downloads.
pub(super) fn search(module: &Elf, root: Option<&Root>, real_path: &Path) -> Search {
    if Table::symtab(module).is_some() && module.debug_section(".debug_info").is_some() {
        return Search::default();
    }
    let build_id = module.build_id();
    let link = debug_link(module);
    let mut candidates: Vec<_> = build_id.map(installed_path).into_iter().collect();
    if let (Some((name, _)), Some(folder)) = (link, real_path.parent()) {
        let mirror = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        candidates.extend([folder.join(name), folder.join(".debug").join(name), mirror.join(name)]);
    }
    candidates.extend(build_id.into_iter().flat_map(downloaded_paths));

    let mut problem = None;
    for path in candidates.into_iter().filter(|path| path != real_path) {
        for file in map(root, &path) {
            let fault = match file {
                Err(error) => error.to_string(),
                Ok(file) => match fault_of(&file.elf, build_id, link.map(|(_, checksum)| checksum)) {
                    Some(fault) => fault.to_owned(),
                    None => return Search { found: Some(file), problem: None },
                },
            };
            problem.get_or_insert(format!("the debug file {path:?} was ignored: it {fault}"));
        }
    }
    Search { found: None, problem }
}

/// What is wrong with `file` as the debug file. Comparing build ids spares reading it all for its checksum.
fn fault_of(file: &Elf, build_id: Option<&[u8]>, checksum: Option<u32>) -> Option<&'static str> {
    match (build_id, file.build_id()) {
        _ if file.sections().is_empty() => Some("is truncated or corrupt; rebuild or reinstall it"),
        (Some(ours), Some(theirs)) if ours == theirs => None,
        (Some(_), Some(_)) => Some("has the wrong build id; install the one from the same build"),
        _ if checksum == Some(crc32fast::hash(file.bytes())) => None,
        _ => Some("has the wrong checksum; install the one from the same build"),
    }
}

/// The compressed symbol table that Fedora and its relatives leave in stripped files.
pub(super) fn mini_debug_info(module: &Elf) -> Option<Elf> {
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

fn debug_link(module: &Elf) -> Option<(&OsStr, u32)> {
    let section = module.section_bytes(".gnu_debuglink")?;
    let name = c_string(section)?;
    let checksum = section.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
    Some((Path::new(OsStr::from_bytes(name)).file_name()?, u32::from_le_bytes(*checksum)))
}
