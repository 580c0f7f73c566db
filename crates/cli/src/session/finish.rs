//! The last profile of a session, and what is printed and saved of it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use slowcall_profile::{Kind, Profile, escape, text};

use super::{Session, lock};
use crate::shell::output;
use slowcall_process::{LocalAgent, Process};

/// How long the report waits for children that outlive the program.
const CHILDRENS_GRACE: Duration = Duration::from_millis(100);

pub struct Finished {
    pub profile: Profile,
    has_hooks: bool,
    output: Option<PathBuf>,
}

impl Session {
    /// Takes the last profile. `stop` runs once the figures have been read, before the slower work on them.
    pub fn finish(self: Arc<Self>, stop: impl FnOnce(&Self)) -> Finished {
        lock(&self.sampler).iter_mut().for_each(|sampler| sampler.stop());
        lock(&self.reaper).take(&self.recording, true);
        let mut profile = self.profile();
        stop(&self);
        self.hooker.annotate(&mut profile);
        output::while_saying("reading debug information", || self.hooker.investigate(&mut profile));
        if profile.functions.iter().any(|function| function.kind == Kind::Hook && function.calls > 0) {
            let measure = |mut agent| slowcall_control::mean_hook_overhead(&mut agent, &self.recording, &profile);
            profile.overhead.hook = LocalAgent::get().and_then(measure).ok();
        }
        Finished { profile, has_hooks: self.hooker.has_hooks(), output: self.output.clone() }
    }

    /// Gives the children of a program that has ended a moment to end too, and says whether they all did. If so,
    /// nothing can be recorded any more, and a profile that is taken afterwards is complete.
    pub fn wait_for_children(&self) -> bool {
        let start = Instant::now();
        while self.has_living_process() {
            if start.elapsed() >= CHILDRENS_GRACE {
                return false;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        true
    }

    fn has_living_process(&self) -> bool {
        // During an `exec` a process has no mapping. It may enter or leave that state while it is being looked for.
        let has_executed = || lock(&self.reaper).executed.iter().any(|&pid| !Process { pid }.has_ended());
        has_executed() || self.recording.is_mapped_by_agents() || has_executed()
    }
}

impl Finished {
    /// Fails if there is nothing to report.
    pub fn check(&self) -> Result<()> {
        let profile = &self.profile;
        if !self.has_hooks && profile.functions.is_empty() {
            let skipped = profile
                .skipped
                .iter()
                .take(10)
                .map(|skipped| format!("{} in {} was skipped: {}.", skipped.name, skipped.module, skipped.reason));
            let mut reasons: Vec<_> =
                skipped.chain(profile.notes.iter().cloned()).map(|line| escape(&line).into_owned()).collect();
            if reasons.is_empty() {
                reasons
                    .push("The program entered no frame. Name a function with -f PATTERN, or use a --preset.".into());
            }
            bail!("nothing was hooked, so there is no profile.\n{}", reasons.join("\n"));
        }
        Ok(())
    }

    /// Prints the report and saves the profile.
    pub fn deliver(self) -> Result<()> {
        self.check()?;
        let profile = &self.profile;
        let saved = self.output.as_ref().map(|path| profile.export(path).map(|()| path)).transpose();
        let _ = write!(io::stderr(), "\n{}", text::render(profile, &output::text_options(io::stderr())));
        if let Some(path) = saved? {
            let _ = writeln!(io::stderr(), "\nSaved {}", escape(&path.display().to_string()));
        }
        Ok(())
    }
}
