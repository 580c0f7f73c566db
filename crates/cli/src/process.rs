//! What `/proc` says about a running process.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use slowcall_control::{Image, Loaded, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
}

/// A line of `/proc/PID/maps`.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub is_executable: bool,
    pub offset: u64,
    pub inode: u64,
    /// Without the mark of a deleted file.
    pub path: PathBuf,
}

impl Process {
    /// The process that has this id, or has a thread with it.
    pub fn open(id: u32) -> Result<Self> {
        match (Self { pid: id }).status("Tgid").and_then(|pid| pid.parse().ok()) {
            Some(pid) => Ok(Self { pid }),
            None => bail!("there is no process {id}; find its id with `pgrep -a NAME`"),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    /// A field of its `status` file.
    pub fn status(&self, field: &str) -> Option<String> {
        let status = fs::read(self.path("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
    }

    pub fn mappings(&self) -> Result<Vec<Mapping>> {
        let maps = fs::read(self.path("maps"));
        let maps =
            maps.with_context(|| format!("cannot look into process {}; run as its user, or as root", self.pid))?;
        Ok(maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
    }

    /// Its modules, the program first. Those whose files can't be read are left out.
    pub fn image(&self) -> Result<Image> {
        let mappings = self.mappings()?;
        let program = fs::metadata(self.path("exe")).map(|about| about.ino()).ok();
        let mut modules: Vec<(bool, Loaded)> = Vec::new();
        for mapping in mappings.iter().filter(|mapping| mapping.is_executable && mapping.inode != 0) {
            let Ok(loaded) = self.module(mapping) else { continue };
            if !loaded.object.is_agent() && !modules.iter().any(|(_, known)| *known == loaded) {
                modules.push((Some(mapping.inode) != program, loaded));
            }
        }
        // Libraries are mapped downwards, so this is about the order in which they were loaded.
        modules.sort_by_key(|&(is_library, loaded)| (is_library, std::cmp::Reverse(loaded.bias)));
        Ok(Image(modules.into_iter().map(|(_, loaded)| loaded).collect()))
    }

    /// The module whose code a mapping holds, even if its file has been replaced or is in another namespace.
    pub fn module(&self, mapping: &Mapping) -> Result<Loaded> {
        let Range { start, end } = mapping.addresses;
        let in_root = self.path("root").join(mapping.path.strip_prefix("/").unwrap_or(&mapping.path));
        let open = |path: &Path| File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
        let is_same = |file: &File| file.metadata().is_ok_and(|about| about.ino() == mapping.inode);
        let file = open(&self.path(&format!("map_files/{start:x}-{end:x}"))).or_else(|_| {
            [in_root, self.path("exe")]
                .iter()
                .filter_map(|path| open(path).ok())
                .find(is_same)
                .ok_or(io::ErrorKind::NotFound)
        });
        let object =
            Object::of(file.map_err(io::Error::from)?, &mapping.path).map_err(|error| anyhow!("it {error}"))?;
        let address = object.module.address_of_code_at(mapping.offset).context("it is not mapped as a module")?;
        Ok(Loaded { object, bias: start.wrapping_sub(address) })
    }
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let ((start, end), permissions, offset, _device, inode) =
            (text()?.split_once('-')?, text()?, text()?, text()?, text()?);
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            is_executable: permissions.contains('x'),
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into(),
        })
    }
}
