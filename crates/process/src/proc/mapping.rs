//! One range of a process's addresses.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A line of `/proc/PID/maps`.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub is_executable: bool,
    pub offset: u64,
    pub inode: u64,
    /// Without the mark of a deleted file.
    pub path: PathBuf,
    pub is_deleted: bool,
}

impl Mapping {
    /// Only root can open a file that exists in memory alone, so others go by its name.
    pub(super) fn is_agent(&self) -> bool {
        self.path == Path::new("/memfd:slowcall-agent")
    }

    /// Whether it is of the recording whose file has this inode.
    pub fn is_recording(&self, inode: u64) -> bool {
        self.inode == inode && self.path.ends_with("memfd:slowcall-recording")
    }

    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        const DELETED: &[u8] = b" (deleted)";
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next_text = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = next_text()?.split_once('-')?;
        let permissions = next_text()?;
        let offset = next_text()?;
        let _device = next_text()?;
        let inode = next_text()?;
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            is_executable: permissions.contains('x'),
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(path.strip_suffix(DELETED).unwrap_or(path)).into(),
            is_deleted: path.ends_with(DELETED),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_path(path: &[u8]) -> Mapping {
        Mapping::parse(&[b"1000-3000 r-xp 00002000 fe:00 42      ", path].concat()).unwrap()
    }

    #[test]
    fn a_path_keeps_its_spaces_and_bytes_that_are_no_text() {
        assert_eq!(with_path(b"/a b/caf\xe9.so").path.as_os_str().as_bytes(), b"/a b/caf\xe9.so");
    }

    #[test]
    fn the_mark_of_a_deleted_file_is_no_part_of_its_path() {
        let mapping = with_path(b"/lib.so (deleted)");
        assert_eq!((mapping.path.to_str(), mapping.is_deleted), (Some("/lib.so"), true));
    }
}
