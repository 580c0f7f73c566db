//! Joins the profiles of many runs or hosts.

mod function;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use self::function::FunctionSum;
use crate::causes::{self, Explainer, Tally};
use crate::comparable::{Identity, Incomparable, Samplers};
use crate::model::{CallOverhead, CallPath, Function, Profile, Sampling};
use crate::{sources, units};

impl Profile {
    /// Joins profiles, each given with a name such as its file's. They are taken one at a time, so they need not all be
    /// in memory.
    ///
    /// Counts, totals and causes are added exactly, and percentiles come from the merged histograms. Each worst call
    /// gets its profile's host and name as its `origin`.
    pub fn merge(profiles: impl IntoIterator<Item = (impl AsRef<str>, Profile)>) -> Result<Profile, Incomparable> {
        let mut merger = Merger::default();
        for (name, profile) in profiles {
            merger.add(name.as_ref(), profile)?;
        }
        Ok(merger.finish())
    }
}

type PathKey = (Vec<String>, Vec<Option<u32>>);

#[derive(Default)]
struct Merger {
    merged: Profile,
    /// The name of the first profile.
    first: Option<String>,
    samplers: Samplers,
    ids: HashMap<Identity, u32>,
    functions: Vec<FunctionSum>,
    /// By the function's id.
    tallies: HashMap<u32, Tally>,
    path_rows: HashMap<PathKey, usize>,
    hosts: Vec<String>,
}

impl Merger {
    fn add(&mut self, name: &str, mut profile: Profile) -> Result<(), Incomparable> {
        self.samplers.admit(name, &profile)?;
        self.add_header(name, &profile)?;

        let new_ids = profile.functions.iter().map(|function| {
            let next = self.ids.len() as u32;
            (function.id, *self.ids.entry(function.identity()).or_insert(next))
        });
        let new_ids = new_ids.collect();
        profile.change_ids(&new_ids);

        let origin = if profile.host.is_empty() { name.to_owned() } else { format!("{}:{name}", profile.host) };
        for call in profile.functions.iter_mut().flat_map(Function::kept_calls_mut) {
            if call.origin.is_empty() {
                call.origin.clone_from(&origin);
            }
        }
        self.add_causes(&profile);
        for function in profile.functions {
            match self.functions.get_mut(function.id as usize) {
                Some(sum) => sum.add(function),
                None => self.functions.push(FunctionSum::new(function)),
            }
        }
        for path in profile.paths {
            self.add_path(path);
        }
        let merged = &mut self.merged;
        add_counts(&mut merged.misuse, profile.misuse);
        merged.notes.append(&mut profile.notes);
        merged.skipped.append(&mut profile.skipped);
        merged.in_flight.append(&mut profile.in_flight);
        merged.sources.append(&mut profile.sources);
        merged.threads.append(&mut profile.threads);
        self.hosts.extend(profile.host.split(", ").filter(|host| !host.is_empty()).map(str::to_owned));
        Ok(())
    }

    /// A cause is judged against the run that it came from, whose median may be far from the merged one.
    fn add_causes(&mut self, profile: &Profile) {
        let explainer = LazyCell::new(|| Explainer::new(profile));
        for function in &profile.functions {
            for cause in &function.causes {
                self.tallies.entry(function.id).or_default().add(&explainer, function, cause.clone());
            }
        }
    }

    fn add_header(&mut self, name: &str, profile: &Profile) -> Result<(), Incomparable> {
        let merged = &mut self.merged;
        let Some(first) = &self.first else {
            self.first = Some(name.to_owned());
            merged.command.clone_from(&profile.command);
            merged.started = profile.started;
            merged.duration = profile.duration;
            merged.window = profile.window;
            merged.exit_status = profile.exit_status;
            merged.overhead = profile.overhead;
            merged.sampling = profile.sampling;
            return Ok(());
        };
        match (&mut merged.sampling, profile.sampling) {
            (None, None) => {}
            (Some(sum), Some(other)) if sum.interval == other.interval => add(&mut sum.ticks, other.ticks),
            (one, other) => {
                let one = how_sampled(*one);
                let other = how_sampled(other);
                let advice = "record both with the same --sample";
                return Err(Incomparable(format!("{first} was {one} but {name} was {other}; {advice}")));
            }
        }
        let shared_arguments =
            merged.command.iter().zip(&profile.command).take_while(|(one, other)| one == other).count();
        merged.command.truncate(shared_arguments);
        merged.started = [merged.started, profile.started].into_iter().filter(|&time| time > 0).min().unwrap_or(0);
        add(&mut merged.duration, profile.duration);
        merged.window = merged.window.filter(|_| merged.window == profile.window);
        merged.exit_status = merged.exit_status.filter(|_| merged.exit_status == profile.exit_status);
        let overhead = &mut merged.overhead;
        overhead.hook = costlier(overhead.hook, profile.overhead.hook);
        overhead.frame = costlier(overhead.frame, profile.overhead.frame);
        Ok(())
    }

    fn add_path(&mut self, path: CallPath) {
        let paths = &mut self.merged.paths;
        let row = *self.path_rows.entry((path.path, path.ids)).or_insert_with(|| {
            paths.push(CallPath::default());
            paths.len() - 1
        });
        let sum = &mut paths[row];
        add(&mut sum.calls, path.calls);
        add(&mut sum.total, path.total);
        add(&mut sum.self_time, path.self_time);
        add(&mut sum.samples, path.samples);
    }

    fn finish(mut self) -> Profile {
        let mut merged = self.merged;
        for ((names, ids), row) in self.path_rows {
            merged.paths[row].path = names;
            merged.paths[row].ids = ids;
        }
        merged.functions = self.functions.into_iter().map(FunctionSum::finish).collect();
        for (id, tally) in self.tallies {
            merged.functions[id as usize].causes = tally.causes();
        }
        causes::lighten(merged.functions.iter_mut().flat_map(|function| &mut function.causes));
        merged.sources = sources::joined(merged.sources);
        sources::prune(&mut merged);
        keep_distinct(&mut merged.notes);
        keep_distinct(&mut merged.skipped);
        keep_distinct(&mut self.hosts);
        merged.host = self.hosts.join(", ");
        // The sentences quote the median, which has moved.
        merged.explain();
        merged
    }
}

fn costlier(one: Option<CallOverhead>, other: Option<CallOverhead>) -> Option<CallOverhead> {
    one.into_iter().chain(other).max_by_key(|cost| cost.total_ps)
}

fn how_sampled(sampling: Option<Sampling>) -> String {
    sampling.map_or("not sampled".to_owned(), |sampling| format!("sampled every {}", units::time(sampling.interval)))
}

fn add(sum: &mut u64, figure: u64) {
    *sum = sum.saturating_add(figure);
}

fn add_counts(sums: &mut BTreeMap<String, u64>, counts: BTreeMap<String, u64>) {
    for (key, count) in counts {
        add(sums.entry(key).or_default(), count);
    }
}

fn keep_distinct<T: Clone + Eq + std::hash::Hash>(items: &mut Vec<T>) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
}
