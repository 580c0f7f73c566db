//! Finds a command as `execvp` does.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::unistd::{AccessFlags, access};

use super::failure::{NOT_EXECUTABLE, NOT_FOUND, with_status};

pub fn find_command(name: &OsStr) -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    find_in(&folders, name)
}

fn find_in(folders: &OsStr, name: &OsStr) -> Result<PathBuf> {
    let candidates = candidates(folders, name);
    if let Some(path) = candidates.iter().find(|path| path.is_file() && access(*path, AccessFlags::X_OK).is_ok()) {
        return Ok(path.clone());
    }
    Err(match candidates.iter().find(|path| path.exists()) {
        Some(path) if path.is_dir() => with_status(NOT_EXECUTABLE, format!("{path:?} is a folder; name a program")),
        Some(path) => with_status(
            NOT_EXECUTABLE,
            format!("{path:?} is not executable; run `chmod +x` on it, or name its interpreter first"),
        ),
        None if Path::new(name).is_file() => {
            with_status(NOT_FOUND, format!("{name:?} is not in PATH; write ./ before it"))
        }
        None => with_status(NOT_FOUND, format!("there is no command {name:?}; check its spelling, and PATH")),
    })
}

fn candidates(folders: &OsStr, name: &OsStr) -> Vec<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return vec![name.into()];
    }
    // An empty entry stands for the current folder.
    let paths = std::env::split_paths(folders).map(|folder| Path::new(".").join(folder).join(name));
    paths.filter(|path| path.is_file()).collect()
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::OpenOptionsExt;

    use tempfile::TempDir;

    use super::*;

    fn folder_with_tool(mode: u32) -> TempDir {
        let folder = TempDir::new().unwrap();
        File::options().write(true).create_new(true).mode(mode).open(folder.path().join("tool")).unwrap();
        folder
    }

    #[test]
    fn a_file_that_is_not_executable_is_passed_over() {
        let plain = folder_with_tool(0o600);
        let executable = folder_with_tool(0o700);
        let folders = std::env::join_paths([plain.path(), executable.path()]).unwrap();
        assert_eq!(find_in(&folders, "tool".as_ref()).unwrap(), executable.path().join("tool"));
    }

    #[test]
    fn such_a_file_is_named_if_there_is_no_other() {
        let plain = folder_with_tool(0o600);
        assert!(find_in(plain.path().as_ref(), "tool".as_ref()).unwrap_err().to_string().contains("chmod +x"));
    }

    #[test]
    fn a_name_with_a_slash_is_not_searched_for() {
        let folder = folder_with_tool(0o700);
        assert!(find_in(folder.path().as_ref(), "./tool".as_ref()).is_err());
    }
}
