//! Checks the options, and turns them into what a session needs.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::Result;
use slowcall_control::{Recording, Spec, TextLimit};
use slowcall_profile::quantity;
use slowcall_protocol::recording_options;
use slowcall_record::{Region, Settings};
use slowcall_watcher::Method;

use super::{Inside, Options, rules, spans};
use crate::shell::failure::usage;
use crate::shell::output;

const LONGEST_TEXT: usize = 16 << 10;
const DEEPEST: usize = 8;

/// The options, checked.
#[derive(Clone, Debug)]
pub struct Configuration {
    /// What to hook, and what to capture.
    pub spec: Spec,
    /// The sizes of the recording.
    pub settings: Settings,
    /// See [`recording_options`].
    pub recording_options: u64,
    /// `None` if late calls are not to be sampled.
    pub watcher: Option<slowcall_watcher::Settings>,
    pub sample: Option<Duration>,
    pub after: Option<Duration>,
    pub every: Option<Duration>,
    pub window: Option<Duration>,
    pub metrics: Option<String>,
    pub metrics_args: bool,
    /// Stalls are timed only because nothing was chosen, and give way to a program's frames.
    pub are_stalls_implied: bool,
    /// Whether a file or a preset asks `attach` to take in the existing children.
    pub children: bool,
}

impl Options {
    /// Reads the presets and files that these options name, and checks the whole.
    pub fn check(self) -> Result<Configuration> {
        let options = self.with_files()?;
        let spec = options.spec()?;
        spans::check_pairs(&spec.marks)?;
        let settings = options.settings(&spec)?;
        if options.no_syscalls
            && let Some(rule) = spec.samplers.iter().find(|rule| rule.value.needs_syscalls())
        {
            let sampler = &rule.value;
            return Err(usage(format!(
                "the {sampler} sampler needs system calls; choose another, or drop --no-syscalls"
            )));
        }
        Ok(Configuration {
            spec,
            settings,
            recording_options: options.recording_options(),
            are_stalls_implied: !options.stalls && options.chooses_nothing(),
            watcher: options.watcher()?,
            sample: time("--sample", options.sample.as_deref())?,
            after: time("--after", options.after.as_deref())?,
            every: time("--every", options.every.as_deref())?,
            window: time("--window", options.window.as_deref())?,
            metrics: options.metrics,
            metrics_args: options.metrics_args,
            children: options.children,
        })
    }

    fn spec(&self) -> Result<Spec> {
        let depth = within("--depth", self.depth.unwrap_or(0), 0..=DEEPEST)?;
        let usual_bytes = Spec::default().text_limit.bytes;
        let bytes = within("--max-string", self.max_string.unwrap_or(usual_bytes), 1..=LONGEST_TEXT)?;
        let last_word = self.cut_after.as_deref().map(last_word).transpose()?;
        let notes_wakes = self.inside != Some(Inside::Off) && !self.no_syscalls;
        let stalls = self.stalls || self.chooses_nothing();
        let spec =
            Spec { depth, text_limit: TextLimit { bytes, last_word }, notes_wakes, stalls, ..rules::spec(self)? };
        spec.split_off_python().map_err(usage)
    }

    fn chooses_nothing(&self) -> bool {
        self.functions.is_empty() && self.begin.is_empty() && !self.waits && self.sample.is_none()
    }

    fn watcher(&self) -> Result<Option<slowcall_watcher::Settings>> {
        let late = time("--late", self.late.as_deref())?;
        let method = match self.inside.unwrap_or_default() {
            Inside::Auto => Method::Auto,
            Inside::Ptrace => Method::Ptrace,
            Inside::Off if late.is_some() => return Err(usage("--late means nothing with --inside off; drop one")),
            Inside::Off => return Ok(None),
        };
        Ok(Some(slowcall_watcher::Settings {
            method,
            late,
            names_objects: !self.no_args,
            reads_sources: !self.no_source,
        }))
    }

    fn settings(&self, spec: &Spec) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.keep = within("--keep", self.keep.unwrap_or(settings.keep), 1..=Settings::MAX_KEEP)?;
        settings.note_words = settings.note_words.max(spec.text_limit.bytes as u32 * 2);
        settings.capacity = match &self.memory {
            Some(memory) => capacity(memory)?,
            None => default_capacity(),
        };
        Recording::check_capacity(settings.capacity)?;
        Ok(settings)
    }

    fn recording_options(&self) -> u64 {
        let mut options = recording_options::SUPERVISED;
        if self.no_syscalls {
            options |= recording_options::NO_SYSCALLS;
        }
        if self.no_args {
            options |= recording_options::NO_ARGUMENTS;
        }
        if self.any_caller {
            options |= recording_options::ANY_CALLER;
        }
        options
    }
}

fn time(option: &str, text: Option<&str>) -> Result<Option<Duration>> {
    text.map(quantity::duration).transpose().map_err(|error| usage(format!("{option}: {error}")))
}

fn capacity(memory: &str) -> Result<u32> {
    let bytes = quantity::size(memory).map_err(|error| usage(format!("--memory: {error}")))?;
    if !(u64::from(Settings::MIN_CAPACITY)..=Region::MAX_CAPACITY as u64).contains(&bytes) {
        return Err(usage(format!("--memory is {memory}; give from 1M to 2G")));
    }
    Ok(bytes as u32)
}

/// The recording is a file, so the limit on file size may allow less than usual.
fn default_capacity() -> u32 {
    let usual = Settings::default().capacity;
    let mut allowed = usual;
    while Recording::check_capacity(allowed).is_err() {
        if allowed / 2 < Settings::MIN_CAPACITY {
            return allowed;
        }
        allowed /= 2;
    }
    if allowed < usual {
        output::say(&format!("the limit on file size (`ulimit -f`) lowers --memory to {}M", allowed >> 20));
    }
    allowed
}

/// The word of `--cut-after`, in lower case and padded with zeros.
fn last_word(word: &str) -> Result<[u8; 8]> {
    let mut padded = [0; 8];
    within("the length of --cut-after", word.len(), 1..=padded.len())?;
    padded[..word.len()].copy_from_slice(word.to_ascii_lowercase().as_bytes());
    Ok(padded)
}

fn within<T: PartialOrd + Display>(name: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    if !range.contains(&value) {
        return Err(usage(format!("{name} is {value}; give from {} to {}", range.start(), range.end())));
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(options: Options) -> String {
        options.check().unwrap_err().to_string()
    }

    #[test]
    fn a_number_out_of_range_is_refused_with_the_range() {
        assert_eq!(refusal(Options { depth: Some(9), ..Options::default() }), "--depth is 9; give from 0 to 8");
    }

    #[test]
    fn a_bad_time_names_its_option() {
        assert!(refusal(Options { every: Some("5".into()), ..Options::default() }).starts_with("--every: "));
    }

    #[test]
    fn memory_that_would_wrap_around_is_refused() {
        assert_eq!(capacity("5G").unwrap_err().to_string(), "--memory is 5G; give from 1M to 2G");
    }

    #[test]
    fn the_last_word_is_lowered_and_padded() {
        assert_eq!(&last_word("Token").unwrap(), b"token\0\0\0");
    }

    #[test]
    fn a_last_word_of_nine_bytes_is_refused() {
        assert!(last_word("passwords").is_err());
    }

    #[test]
    fn a_sampler_that_asks_the_kernel_conflicts_with_no_syscalls() {
        let options = Options { sampler: vec!["cpu".into()], no_syscalls: true, ..Options::default() };
        assert!(refusal(options).starts_with("the cpu sampler needs system calls"));
    }
}
