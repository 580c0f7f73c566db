//! `report --source-root`: finds the files that a profile names in one folder, and nowhere else.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use slowcall_profile::Profile;
use slowcall_profile::sources::{self, LARGEST_FILE};

use crate::shell::failure::usage;

pub struct SourceRoot(PathBuf);

impl SourceRoot {
    pub fn open(folder: &Path) -> Result<Self> {
        match fs::read_dir(folder).and_then(|_| folder.canonicalize()) {
            Ok(folder) => Ok(Self(folder)),
            Err(error) => Err(usage(format!(
                "cannot read --source-root {}: {error}; give the folder that holds the program's source",
                folder.display()
            ))),
        }
    }

    /// Adds the lines that the profile lacks.
    pub fn supply(&self, profile: &mut Profile) {
        let all_files: Vec<_> = sources::files(profile).into_iter().map(plain).collect();
        let mut numbers = BTreeMap::<_, Vec<_>>::new();
        for line in sources::lacking(profile) {
            numbers.entry(line.file).or_default().push(line.number);
        }
        for (file, numbers) in numbers {
            if let Some(contents) = self.find(&plain(&file), &all_files).and_then(|path| read(&path)) {
                sources::add(profile, &file, &numbers, &contents);
            }
        }
    }

    /// `None` if the match leads out of the folder, or is that of another of the profile's files too.
    fn find(&self, file: &Path, all_files: &[PathBuf]) -> Option<PathBuf> {
        let tail = self.longest_tail(file)?;
        let has_same_match = |other: &PathBuf| {
            other != file && other.ends_with(&tail) && self.longest_tail(other).as_ref() == Some(&tail)
        };
        let found = self.0.join(&tail).canonicalize().ok()?;
        (found.starts_with(&self.0) && !all_files.iter().any(has_same_match)).then_some(found)
    }

    /// The longest trailing part of a path that exists in the folder.
    fn longest_tail(&self, file: &Path) -> Option<PathBuf> {
        const MOST_PARTS: usize = 64;
        let count = file.iter().count();
        let mut tails = (count.saturating_sub(MOST_PARTS)..count).map(|skipped| file.iter().skip(skipped).collect());
        tails.find(|tail: &PathBuf| self.0.join(tail).symlink_metadata().is_ok())
    }
}

/// A relative path of nothing but names.
fn plain(file: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for component in Path::new(file).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => _ = path.pop(),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    path
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let about = path.metadata().ok().filter(|about| about.is_file() && about.len() <= LARGEST_FILE)?;
    let mut contents = Vec::new();
    File::open(path).ok()?.take(about.len()).read_to_end(&mut contents).ok()?;
    Some(contents)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the first of a profile's files is found in a folder that has these, beside which lies `outside.c`.
    fn found(present: &[&str], named: &[&str]) -> Option<String> {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path().join("root");
        for file in present.iter().chain(&["../outside.c"]).map(|file| folder.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "int a;").unwrap();
        }
        std::os::unix::fs::symlink("../outside.c", folder.join("link.c")).unwrap();
        let root = SourceRoot::open(&folder).unwrap();
        let named: Vec<_> = named.iter().map(|file| plain(file)).collect();
        Some(root.find(&named[0], &named)?.strip_prefix(&root.0).unwrap().display().to_string())
    }

    #[test]
    fn the_longest_trailing_part_is_taken() {
        assert_eq!(found(&["util.c", "net/util.c"], &["/build/out/../net/./util.c"]).unwrap(), "net/util.c");
    }

    #[test]
    fn a_file_that_two_names_match_is_not_read() {
        assert_eq!(found(&["util.c"], &["/build/net/util.c", "/build/disk/util.c"]), None);
    }

    #[test]
    fn a_name_with_a_longer_match_of_its_own_is_no_rival() {
        assert_eq!(found(&["util.c", "net/util.c"], &["/build/util.c", "/build/net/util.c"]).unwrap(), "util.c");
    }

    #[test]
    fn neither_dots_nor_a_link_lead_out_of_the_folder() {
        assert_eq!(["../outside.c", "/build/link.c"].map(|file| found(&[], &[file])), [None, None]);
    }
}
