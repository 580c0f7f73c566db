//! The last profile of a session, and what is printed and saved of it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use slowcall_profile::{Kind, Profile, escape, text};

use super::{Session, lock};
use crate::output;
use crate::process::Process;

pub struct Finished {
    pub profile: Profile,
    /// Whether some process still has the recording mapped.
    pub is_still_in_use: bool,
    has_hooks: bool,
    output: Option<PathBuf>,
}

impl Session {
    /// Takes the last profile. `stop` runs once the figures have been read, before the slower work on them.
    pub fn finish(self: Arc<Self>, stop: impl FnOnce(&Self)) -> Finished {
        lock(&self.sampler).iter_mut().for_each(|sampler| sampler.stop());
        lock(&self.census).take(&self.recording, true);
        let mut profile = self.profile();
        stop(&self);
        self.hooker.annotate(&mut profile);
        output::while_saying("reading debug information", || self.hooker.investigate(&mut profile));
        if profile.functions.iter().any(|function| function.kind == Kind::Hook && function.calls > 0) {
            profile.overhead.hook = slowcall_control::hook_overhead().ok();
        }
        let (has_hooks, output) = (self.hooker.has_hooks(), self.output.clone());
        // A conversation or a killed child that is on its way out gets a moment to go.
        let persists = |test: &dyn Fn() -> bool| {
            (0..10).all(|_| test().then(|| std::thread::sleep(Duration::from_millis(2))).is_some())
        };
        persists(&|| Arc::strong_count(&self) > 1);
        let is_still_in_use = Arc::into_inner(self).is_none_or(|session| {
            let executed = std::mem::take(&mut lock(&session.census).executed);
            persists(&|| executed.iter().any(|&pid| !Process { pid }.has_ended()))
                || persists(&session.recording.into_use_test())
                || crate::supervisor::has_late_caller()
        });
        Finished { profile, is_still_in_use, has_hooks, output }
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
