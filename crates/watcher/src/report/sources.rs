//! Reads the source lines that a profile's causes name, as the processes that ran them would.

use std::path::Path;
use std::time::{Duration, Instant};

use slowcall_control::Object;
use slowcall_profile::Profile;
use slowcall_profile::sources::{self, LARGEST_FILE, NamedLine};

use crate::kernel::TimedOut;
use crate::watch::Sight;

/// For all the files of a profile.
const PATIENCE: Duration = Duration::from_secs(3);

/// `sight_of` takes the id of a process.
pub fn add_sources(profile: &mut Profile, sight_of: impl Fn(u32) -> Option<Sight>) -> Result<(), TimedOut> {
    let lines = sources::lacking(profile).into_iter();
    let mut lines: Vec<_> = lines.filter_map(|line| Some((sight_of(line.pid)?, line))).collect();
    let deadline = Instant::now() + PATIENCE;
    while let Some((sight, NamedLine { file, .. })) = lines.first().cloned() {
        let is_alike =
            |(other, line): &mut (Sight, NamedLine)| line.file == file && other.viewpoints == sight.viewpoints;
        let alike: Vec<_> = lines.extract_if(.., is_alike).collect();
        let mut versions = Vec::new();
        for viewpoint in &sight.viewpoints {
            versions.push(viewpoint.read(Path::new(&file), LARGEST_FILE, deadline)?);
        }
        // It is unknown which of its viewpoints the process had when it named the file.
        let Some(Some(contents)) = versions.pop() else { continue };
        if versions.iter().any(|other| other.as_ref().is_none_or(|other| other.bytes != contents.bytes)) {
            continue;
        }
        // Code that has no file of its own is compiled by the process itself.
        let is_what_ran = |(sight, line): &&(Sight, NamedLine)| {
            Object::earliest_modified(&line.module).or(sight.started).is_some_and(|built| contents.modified <= built)
        };
        let numbers: Vec<_> = alike.iter().filter(is_what_ran).map(|(_, line)| line.number).collect();
        sources::add(profile, &file, &numbers, &contents.bytes);
    }
    Ok(())
}
