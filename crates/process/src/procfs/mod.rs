//! What `/proc` says about a running process.

use std::ffi::OsStr;
use std::fmt;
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
    pub is_deleted: bool,
}

/// A module whose file can't be opened.
pub struct LostFile(Mapping);

impl fmt::Display for LostFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.0.path.display();
        if self.0.is_deleted {
            write!(
                formatter,
                "{path} was replaced or deleted after the process loaded it, so nothing in it is hooked. Run as root, or restart the process."
            )
        } else {
            write!(formatter, "{path} can't be read, so nothing in it is hooked. Run as root.")
        }
    }
}

impl Process {
    /// The process that has this id, or has a thread with it.
    pub fn open(id: u32) -> Result<Self> {
        match (Self { pid: id }).status("Tgid").and_then(|pid| pid.parse().ok()) {
            Some(pid) => Ok(Self { pid }),
            None => bail!("there is no process {id}; find its id with `pgrep -a NAME`"),
        }
    }

    /// Every process that can be seen.
    pub fn all() -> impl Iterator<Item = Self> {
        numbers_in("/proc".as_ref()).into_iter().map(|pid| Self { pid })
    }

    pub fn threads(&self) -> Vec<u32> {
        numbers_in(&self.path("task"))
    }

    pub fn has_ended(&self) -> bool {
        self.status("State").is_none_or(|state| state.starts_with(['Z', 'X']) && self.threads().len() <= 1)
    }

    pub fn command(&self) -> Vec<String> {
        let line = fs::read(self.path("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).trim_end_matches(['\0', ' ']).split('\0').map(str::to_owned).collect()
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

    /// Its modules, the program first. Those whose files can't be read are left out, and so is the agent.
    pub fn image(&self) -> Result<Image> {
        Ok(Image(self.modules()?.into_iter().filter(|loaded| !loaded.object.is_agent()).collect()))
    }

    /// The same, with the agent.
    pub fn modules(&self) -> Result<Vec<Loaded>> {
        let mappings = self.mappings()?;
        let program = fs::metadata(self.path("exe")).map(|about| about.ino()).ok();
        let mut modules: Vec<(bool, Loaded)> = Vec::new();
        for mapping in mappings.iter().filter(|mapping| mapping.is_executable && mapping.inode != 0) {
            let Ok(loaded) = self.module(mapping) else { continue };
            if !modules.iter().any(|(_, known)| *known == loaded) {
                modules.push((Some(mapping.inode) != program, loaded));
            }
        }
        // Libraries are mapped downwards, so this is about the order in which they were loaded.
        modules.sort_by_key(|&(is_library, loaded)| (is_library, std::cmp::Reverse(loaded.bias)));
        Ok(modules.into_iter().map(|(_, loaded)| loaded).collect())
    }

    /// The modules that are left out of its image because their files can't be opened.
    pub fn lost_files(&self) -> Result<Vec<LostFile>> {
        let mut lost = self.mappings()?;
        // A compiler's code in a file in memory is no module.
        let is_in_memory = |mapping: &Mapping| mapping.path.as_os_str().as_bytes().starts_with(b"/memfd:");
        lost.retain(|mapping| mapping.is_executable && mapping.inode != 0 && !is_in_memory(mapping));
        lost.retain(|mapping| self.file_of(mapping).is_err());
        lost.dedup_by_key(|mapping| mapping.inode);
        Ok(lost.into_iter().map(LostFile).collect())
    }

    /// The module whose code a mapping holds.
    pub fn module(&self, mapping: &Mapping) -> Result<Loaded> {
        let object = Object::of(self.file_of(mapping)?, &mapping.path).map_err(|error| anyhow!("it {error}"))?;
        let address = object.module.address_of_code_at(mapping.offset).context("it is not mapped as a module")?;
        Ok(Loaded { object, bias: mapping.addresses.start.wrapping_sub(address) })
    }

    /// Opens a mapped file, even if it has been replaced or is in another namespace.
    fn file_of(&self, mapping: &Mapping) -> io::Result<File> {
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
        file.or_else(|error| if mapping.is_agent() { slowcall_control::agent_file() } else { Err(error.into()) })
    }
}

pub fn numbers_in(folder: &Path) -> Vec<u32> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

impl Mapping {
    /// Only root can open a file that exists in memory alone, so others go by its name.
    fn is_agent(&self) -> bool {
        self.path == Path::new("/memfd:slowcall-agent")
    }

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
            is_deleted: path.ends_with(b" (deleted)"),
        })
    }
}
