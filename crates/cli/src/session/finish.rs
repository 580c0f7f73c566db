//! The last profile of a session, and what is printed and saved of it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use slowcall_process::{LocalAgent, Process};
use slowcall_profile::causes::Extent;
use slowcall_profile::{Format, Kind, Profile, escape, text};
use slowcall_read::Catalog;
use slowcall_watcher::Watcher;

use super::next_step::{self, Target};
use super::{Session, lock};
use crate::shell::{log, output};

/// How long the report waits for children that outlive the program.
const CHILDRENS_GRACE: Duration = Duration::from_millis(100);
const CHILDRENS_POLL: Duration = Duration::from_millis(2);
/// How many skipped functions are listed as reasons why nothing was hooked.
const MOST_SKIPPED: usize = 10;

pub struct Finished {
    pub profile: Profile,
    has_hooks: bool,
    /// It has nothing but stalls, so the user has yet to learn a function's name.
    wants_advice: bool,
    /// What it was busy in, if it has no loop.
    busiest: Vec<String>,
    output: Option<PathBuf>,
}

impl Session {
    /// Takes the last profile. `stop` runs once the figures have been read, before the slower work on them.
    /// `running` is the process that was attached to.
    pub fn finish(self: Arc<Self>, running: Option<Process>, stop: impl FnOnce(&Self)) -> Finished {
        if let Some(thread) = lock(&self.sampler_thread).as_mut() {
            thread.stop();
        }
        self.stop_watcher();
        lock(&self.reaper).reap_at_end(&self.recording);
        let mut profile = self.profile_to(Extent::Whole);
        stop(&self);
        // A late warning must not cut into the report.
        if let Some(search) = lock(&self.unmatched_search).take() {
            let _ = search.join();
        }
        self.add_sources(&mut profile);
        // An agent may have had more to say as it was withdrawn.
        let python = self.hooker.labelled_functions(self.recording.recorder());
        self.hooker.annotate(&mut profile);
        let running = || running.and_then(|process| process.python_functions().ok()?).unwrap_or_default();
        let investigate_python = || self.hooker.investigate_python(&running, &mut profile);
        let has_python_hooks = output::while_saying("looking for Python functions", investigate_python);
        output::while_saying("reading debug information", || self.hooker.investigate(&mut profile));
        // What a native hook costs says nothing of a Python function's.
        if python.is_empty()
            && profile.functions.iter().any(|function| function.kind == Kind::Hook && function.calls > 0)
        {
            let measure = |mut agent| slowcall_control::mean_hook_overhead(&mut agent, &self.recording, &profile);
            profile.overhead.hook = LocalAgent::get().and_then(measure).ok();
        }
        log_outcome(&profile);
        let has_only_stalls = profile.functions.iter().all(|function| function.kind == Kind::Stall);
        let has_no_loop = profile.functions.iter().all(|function| function.background);
        Finished {
            busiest: self.watcher.as_ref().filter(|_| has_no_loop).map(Watcher::busiest).unwrap_or_default(),
            profile,
            wants_advice: self.configuration.spec.stalls && has_only_stalls,
            has_hooks: self.hooker.has_hooks() || has_python_hooks || self.configuration.spec.stalls,
            output: self.output.clone(),
        }
    }

    /// Gives the children of a program that has ended a moment to end too, and says whether they all did. If so,
    /// nothing can be recorded any more, and a profile that is taken afterwards is complete.
    pub fn wait_for_children(&self) -> bool {
        let start = Instant::now();
        while self.has_living_process() {
            if start.elapsed() >= CHILDRENS_GRACE {
                return false;
            }
            std::thread::sleep(CHILDRENS_POLL);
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
    /// Ends a report of stalls with the command that goes further.
    pub fn advise(&mut self, target: &Target) {
        if self.wants_advice {
            next_step::advise(&mut self.profile, target, &self.busiest);
        }
    }

    /// Fails if there is nothing to report.
    pub fn check(&self) -> Result<()> {
        if self.has_hooks || !self.profile.functions.is_empty() {
            return Ok(());
        }
        let lines = skip_reasons(&self.profile).take(MOST_SKIPPED).chain(self.profile.notes.iter().cloned());
        let mut reasons: Vec<_> = lines.map(|line| escape(&line).into_owned()).collect();
        if reasons.is_empty() {
            reasons.push("The program entered no frame. Name a function with -f PATTERN, or use a --preset.".into());
        }
        bail!("nothing was hooked, so there is no profile.\n{}", reasons.join("\n"));
    }

    /// Saves the profile and prints the report. The report is printed even if the save fails.
    pub fn deliver(self) -> Result<()> {
        self.check()?;
        let saved = self.output.as_ref().map(|path| self.profile.export(path).map(|()| path)).transpose();
        let mut options = output::text_options(io::stderr());
        let is_profile = |path: &&PathBuf| Format::of_path(path).is_none_or(|format| format == Format::Json);
        options.file =
            self.output.as_ref().filter(is_profile).map(|path| output::file_to_name(path)).unwrap_or_default();
        let _ = write!(io::stderr(), "\n{}", text::render(&self.profile, &options));
        if let Some(path) = saved? {
            let _ = writeln!(io::stderr(), "\nSaved {}", escape(&path.display().to_string()));
        }
        Ok(())
    }
}

fn skip_reasons(profile: &Profile) -> impl Iterator<Item = String> {
    let skipped = profile.skipped.iter();
    skipped.map(|skipped| format!("{} in {} was skipped: {}.", skipped.name, skipped.module, skipped.reason))
}

fn log_outcome(profile: &Profile) {
    if !log::is_on() {
        return;
    }
    for reason in skip_reasons(profile) {
        log::step(format_args!("{reason}"));
    }
    for note in &profile.notes {
        log::step(format_args!("in the profile's notes: {note}"));
    }
    log::step(format_args!("functions in the profile: {}", profile.functions.len()));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn without_hooks(fields: &str) -> Finished {
        let profile = Profile::from_json(format!(r#"{{"format": 1, {fields}}}"#)).unwrap();
        Finished { profile, has_hooks: false, wants_advice: false, busiest: Vec::new(), output: None }
    }

    #[test]
    fn frames_are_enough_for_a_report() {
        assert!(without_hooks(r#""functions": [{"id": 0, "name": "frame"}]"#).check().is_ok());
    }

    #[test]
    fn hooks_that_were_never_called_are_enough_for_a_report() {
        assert!(Finished { has_hooks: true, ..without_hooks(r#""functions": []"#) }.check().is_ok());
    }

    #[test]
    fn an_empty_profile_is_explained_by_what_was_skipped() {
        let finished = without_hooks(r#""functions": [], "skipped": [{"name": "f", "module": "m", "reason": "tiny"}]"#);
        assert!(finished.check().unwrap_err().to_string().ends_with("\nf in m was skipped: tiny."));
    }

    #[test]
    fn an_empty_profile_without_a_reason_says_how_to_choose_a_function() {
        assert!(without_hooks(r#""functions": []"#).check().unwrap_err().to_string().contains("-f PATTERN"));
    }
}
