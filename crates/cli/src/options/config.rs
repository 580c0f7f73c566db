//! Options from TOML files: the user's, and the presets.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use slowcall_template::split_rule;

use super::Options;
use crate::shell::failure::usage;
use crate::shell::output;

const LARGEST_FILE: u64 = 1 << 20;
const PRESETS: [(&str, &str); 3] = [
    ("sqlite", include_str!("../../presets/sqlite.toml")),
    ("redis", include_str!("../../presets/redis.toml")),
    ("postgres", include_str!("../../presets/postgres.toml")),
];

/// See [`slowcall_control::Requirement`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Require {
    pub function: String,
    pub any_text: Vec<String>,
    pub message: String,
}

impl Options {
    /// These options on top of those in their presets and files.
    pub(super) fn with_files(self) -> Result<Self> {
        let mut all = Self::default();
        for name in &self.preset {
            let (_, text) = PRESETS.iter().find(|(known, _)| known == name).ok_or_else(|| {
                usage(format!("there is no preset {name:?}; use one of {}", PRESETS.map(|(name, _)| name).join(", ")))
            })?;
            all.absorb(parse(name, text)?);
        }
        let mut empty_files = Vec::new();
        for path in &self.config {
            let name = path.display().to_string();
            let text = read(path)?;
            if is_empty(&text) {
                empty_files.push(name);
            } else {
                all.absorb(parse(&name, &text)?);
            }
        }
        all.absorb(self);
        for name in empty_files {
            let problem = format!("the configuration file {name} is empty: it sets no option");
            if all.functions.is_empty() {
                return Err(usage(format!("{problem}; add a line such as functions = [\"handle\"], or drop --config")));
            }
            output::say(&problem);
        }
        Ok(all)
    }

    fn absorb(&mut self, later: Self) {
        macro_rules! combine {
            (lists: $($list:ident)*, values: $($value:ident)*, switches: $($switch:ident)*) => {
                let Self { $($list,)* $($value,)* $($switch,)* preset: _, config: _ } = later;
                $(self.$list.extend($list);)*
                $(self.$value = $value.or(self.$value.take());)*
                $(self.$switch |= $switch;)*
            };
        }
        // A later description replaces an earlier one of the other kind too.
        let pattern = |rule: &String| split_rule(rule).ok().map(|(pattern, ..)| pattern.to_owned());
        self.describe.retain(|rule| !later.describe_after.iter().any(|other| pattern(other) == pattern(rule)));
        combine!(
            lists: functions skip idle describe describe_after by sampler require,
            values: depth keep max_string cut_after sample after every window metrics memory,
            switches: waits no_args metrics_args no_syscalls any_caller
        );
    }
}

fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let name = path.display();
    let read = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    match read.map_err(|error| usage(format!("cannot read {name}: {error}")))? as u64 {
        ..=LARGEST_FILE => {
            let text =
                str::from_utf8(&bytes).map_err(|_| usage(format!("{name} is not UTF-8 text; save it as UTF-8")))?;
            Ok(text.trim_start_matches('\u{feff}').to_owned())
        }
        _ => Err(usage(format!("{name} is over 1 MiB, which no configuration needs; is it the right file?"))),
    }
}

/// Whether it holds nothing but blanks and comments.
fn is_empty(text: &str) -> bool {
    text.parse::<toml::Table>().is_ok_and(|table| table.is_empty())
}

fn parse(name: &str, text: &str) -> Result<Options> {
    let options: Options = toml::from_str(text).map_err(|error| usage(format!("{name}: {error}")))?;
    super::rules::spec(&options).map_err(|error| usage(format!("{name}: {error}")))?;
    Ok(options)
}
