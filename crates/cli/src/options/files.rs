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
const PRESETS: [(&str, &str); 4] = [
    ("sqlite", include_str!("../../presets/sqlite.toml")),
    ("redis", include_str!("../../presets/redis.toml")),
    ("postgres", include_str!("../../presets/postgres.toml")),
    ("nginx", include_str!("../../presets/nginx.toml")),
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
            all.absorb(preset(name)?);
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
            if all.functions.is_empty() && all.begin.is_empty() {
                return Err(usage(format!("{problem}; add a line such as functions = [\"handle\"], or drop --config")));
            }
            output::say(&problem);
        }
        Ok(all)
    }

    /// Adds the lists of `later` to these, and takes the values and switches that it sets.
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
            lists: functions skip idle begin step end describe describe_after by sampler require,
            values: depth keep max_string cut_after sample late inside after every window metrics memory,
            switches: waits stalls no_args no_source metrics_args no_syscalls any_caller children
        );
    }
}

fn preset(name: &str) -> Result<Options> {
    let Some((_, text)) = PRESETS.iter().find(|(known, _)| *known == name) else {
        let names = PRESETS.map(|(name, _)| name).join(", ");
        return Err(usage(format!("there is no preset {name:?}; use one of {names}")));
    };
    parse(name, text)
}

fn read(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    if let Err(error) = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        return Err(usage(format!("cannot read {name}: {error}")));
    }
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(usage(format!("{name} is over 1 MiB, which no configuration needs; is it the right file?")));
    }
    let text = str::from_utf8(&bytes).map_err(|_| usage(format!("{name} is not UTF-8 text; save it as UTF-8")))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Whether a file holds nothing but blanks and comments.
fn is_empty(text: &str) -> bool {
    text.parse::<toml::Table>().is_ok_and(|table| table.is_empty())
}

fn parse(name: &str, text: &str) -> Result<Options> {
    let options: Options = toml::from_str(text).map_err(|error| usage(format!("{name}: {error}")))?;
    // The rules are parsed here too, so that a mistake in one is reported with the name of its file.
    super::rules::spec(&options).map_err(|error| usage(format!("{name}: {error}")))?;
    Ok(options)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn combined(earlier: &str, later: &str) -> Options {
        let mut options = parse("earlier", earlier).unwrap();
        options.absorb(parse("later", later).unwrap());
        options
    }

    #[test]
    fn lists_are_joined() {
        assert_eq!(combined("functions = ['a']", "functions = ['b']").functions, ["a", "b"]);
    }

    #[test]
    fn a_later_value_wins() {
        assert_eq!(combined("keep = 1", "keep = 2").keep, Some(2));
    }

    #[test]
    fn a_value_stays_unless_it_is_set_again() {
        assert_eq!(combined("keep = 1", "depth = 2").keep, Some(1));
    }

    #[test]
    fn describe_after_replaces_an_earlier_describe_of_the_same_pattern() {
        assert_eq!(combined("describe = ['f: x', 'g: y']", "describe-after = ['f: z']").describe, ["g: y"]);
    }

    #[test]
    fn every_preset_parses() {
        for (name, _) in PRESETS {
            preset(name).unwrap();
        }
    }

    #[test]
    fn a_bad_rule_names_its_file() {
        assert!(parse("c.toml", "functions = ['f[']").unwrap_err().to_string().starts_with("c.toml: -f: "));
    }

    #[test]
    fn a_huge_file_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(LARGEST_FILE + 1).unwrap();
        assert!(read(file.path()).unwrap_err().to_string().contains("over 1 MiB"));
    }
}
