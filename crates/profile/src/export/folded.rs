//! Folded stacks: `root;child;leaf 12`. The format has no escapes, so names are rewritten until no reader trips.

use std::collections::HashMap;

use super::Weight;
use super::stacks::Frames;
use crate::escape::escape;
use crate::flame::Flame;
use crate::model::Profile;

pub(super) fn render_flame(run: &Profile, flame: &Flame) -> String {
    render(&flame.as_profile(run), Weight::Inside)
}

pub(super) fn render(profile: &Profile, weight: Weight) -> String {
    let mut frames = Frames::new(profile);
    let mut cleaned: Vec<String> = Vec::new();
    // Paths whose names are equal once cleaned share a line, at the place of the first.
    let mut lines: HashMap<String, (usize, u64)> = HashMap::new();
    for (row, path) in profile.paths.iter().enumerate() {
        if weight.of(path) == 0 || path.path.is_empty() {
            continue;
        }
        let stack = frames.stack(path);
        cleaned.extend(frames.all[cleaned.len()..].iter().map(|frame| clean(&frame.name)));
        let names: Vec<_> = stack.iter().map(|&frame| cleaned[frame].as_str()).collect();
        let (_, sum) = lines.entry(names.join(";")).or_insert((row, 0));
        *sum = sum.saturating_add(weight.of(path));
    }
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort_unstable_by_key(|&(_, (row, _))| row);
    let divisor = if weight == Weight::Samples { 1 } else { 1000 };
    lines.into_iter().map(|(stack, (_, sum))| format!("{stack} {}\n", sum.div_ceil(divisor))).collect()
}

fn clean(name: &str) -> String {
    let name = escape(name).replace(';', ":");
    let mut name = name.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}').to_owned();
    // flamegraph.pl and inferno take a number before the weight for the first column of a comparison.
    let is_number = |word: &str| word.chars().all(|character| character.is_numeric() || character == '.');
    if let Some((head, number)) = name.rsplit_once(char::is_whitespace).filter(|(_, last)| is_number(last)) {
        name = format!("{head}_{number}");
    }
    // They strip these as annotations.
    if ["_[k]", "_[w]", "_[i]", "_[j]"].iter().any(|annotation| name.ends_with(annotation)) {
        name.push('_');
    }
    // inferno skips a line that starts with `# `, and both draw `-` and `--` as separators.
    if name.is_empty() || name.split(' ').next() == Some("#") || name == "-" || name == "--" {
        name.insert(0, '_');
    }
    name
}
