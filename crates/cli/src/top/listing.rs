//! The profile that is shown, and the order of its functions.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use slowcall_profile::{Function, Profile, Role};

const HISTORY: usize = 24;
const SORTS: [&str; 5] = ["max", "p99", "total", "self", "rate"];

/// Tells a function from the others. Its id can change from one profile to the next.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FunctionKey(String, String);

impl FunctionKey {
    pub fn of(function: &Function) -> Self {
        Self(function.name.clone(), function.module.clone())
    }
}

#[derive(Default)]
pub struct Trend {
    /// Calls a second.
    pub rate: f64,
    /// The 99th percentile of each recent interval.
    pub recent: VecDeque<u64>,
}

#[derive(Default)]
pub struct Listing {
    /// Since the last reset.
    pub profile: Profile,
    latest: Profile,
    at_reset: Option<Profile>,
    trends: HashMap<FunctionKey, Trend>,
    selected: Option<FunctionKey>,
    sort: usize,
    pub filter: String,
}

impl Listing {
    pub fn update(&mut self, profile: Profile) {
        let interval = profile.since(&self.latest);
        for function in interval.functions.iter().filter(|_| interval.duration > 0) {
            let trend = self.trends.entry(FunctionKey::of(function)).or_default();
            trend.rate = function.calls as f64 * 1e9 / interval.duration as f64;
            trend.recent.push_back(function.p99);
            trend.recent.drain(..trend.recent.len().saturating_sub(HISTORY));
        }
        self.profile = self.at_reset.as_ref().map_or_else(|| profile.clone(), |earlier| profile.since(earlier));
        self.latest = profile;
    }

    pub fn reset(&mut self, profile: Profile) {
        self.at_reset = Some(profile.clone());
        self.update(profile);
        self.trends.clear();
    }

    pub fn trend(&self, function: &Function) -> Option<&Trend> {
        self.trends.get(&FunctionKey::of(function))
    }

    pub fn matches(&self, name: &str) -> bool {
        name.to_lowercase().contains(&self.filter.to_lowercase())
    }

    /// The heading of the column that ranks the functions.
    pub fn sort(&self) -> &'static str {
        SORTS[self.sort]
    }

    pub fn sort_by_next(&mut self) {
        self.sort = (self.sort + 1) % SORTS.len();
    }

    /// The functions to list, and which of them is selected.
    pub fn rows(&self) -> (Vec<&Function>, usize) {
        // Nobody asked for a callee or a wait by name.
        let is_of_interest =
            |function: &Function| function.role == Role::Chosen || function.calls > 0 || function.max > 0;
        let functions = self.profile.functions.iter();
        let mut rows: Vec<_> =
            functions.filter(|function| is_of_interest(function) && self.matches(&function.name)).collect();
        rows.sort_by_cached_key(|function| {
            let rate = self.trend(function).map_or(0, |trend| trend.rate as u64);
            let figure = [function.max, function.p99, function.total, function.self_time, rate][self.sort];
            (function.background, Reverse(figure), function.calls == 0)
        });
        let selected = rows.iter().position(|function| Some(FunctionKey::of(function)) == self.selected);
        (rows, selected.unwrap_or(0))
    }

    pub fn selected(&self) -> Option<&Function> {
        let (rows, selected) = self.rows();
        rows.get(selected).copied()
    }

    /// Until this is first called, the selection is whichever function ranks first.
    pub fn move_selection(&mut self, step: isize) {
        let (rows, selected) = self.rows();
        let next = rows.get(selected.saturating_add_signed(step)).or(rows.last());
        self.selected = next.map(|function| FunctionKey::of(function));
    }
}
