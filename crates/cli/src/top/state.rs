//! What the live view shows, and what keys do to it.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use slowcall_profile::{Function, Profile};

const HISTORY: usize = 24;
pub const SORTS: [&str; 5] = ["max", "p99", "total", "self", "rate"];
pub const PANES: [&str; 4] = ["Worst calls", "In flight", "Call tree", "Causes"];

/// Functions' ids can change from one profile to the next.
type Key = (String, String);

pub enum Action {
    None,
    Quit,
    Reset,
    Save,
}

#[derive(Default)]
pub struct Trend {
    /// Calls a second.
    pub rate: f64,
    /// The 99th percentile of each recent interval.
    pub recent: VecDeque<u64>,
}

#[derive(Default)]
pub struct View {
    /// Since the last reset.
    pub profile: Profile,
    latest: Profile,
    at_reset: Option<Profile>,
    trends: HashMap<Key, Trend>,
    selected: Option<Key>,
    pub sort: usize,
    pub pane: usize,
    pub scroll: usize,
    pub filter: String,
    pub is_typing: bool,
    pub message: String,
    pub has_color: bool,
}

fn key_of(function: &Function) -> Key {
    (function.name.clone(), function.module.clone())
}

impl View {
    pub fn update(&mut self, profile: Profile) {
        let interval = profile.since(&self.latest);
        for function in interval.functions.iter().filter(|_| interval.duration > 0) {
            let trend = self.trends.entry(key_of(function)).or_default();
            trend.rate = function.calls as f64 * 1e9 / interval.duration as f64;
            trend.recent.push_back(function.p99);
            trend.recent.drain(..trend.recent.len().saturating_sub(HISTORY));
        }
        self.profile = self.at_reset.as_ref().map_or_else(|| profile.clone(), |earlier| profile.since(earlier));
        self.latest = profile;
    }

    pub fn reset(&mut self, profile: Profile) {
        (self.at_reset, self.message) =
            (Some(profile.clone()), "Reset. A saved profile still has the earlier figures.".into());
        self.update(profile);
        self.trends.clear();
    }

    pub fn trend(&self, function: &Function) -> Option<&Trend> {
        self.trends.get(&key_of(function))
    }

    pub fn matches(&self, name: &str) -> bool {
        name.to_lowercase().contains(&self.filter.to_lowercase())
    }

    /// The functions to list, and which of them is selected.
    pub fn rows(&self) -> (Vec<&Function>, usize) {
        let mut rows: Vec<_> = self.profile.functions.iter().filter(|function| self.matches(&function.name)).collect();
        rows.sort_by_cached_key(|function| {
            let rate = self.trend(function).map_or(0, |trend| trend.rate as u64);
            (
                Reverse([function.max, function.p99, function.total, function.self_time, rate][self.sort]),
                function.calls == 0,
            )
        });
        let selected = rows.iter().position(|function| Some(key_of(function)) == self.selected).unwrap_or(0);
        (rows, selected)
    }

    fn move_selection(&mut self, step: isize) {
        let (rows, selected) = self.rows();
        let next = rows.get(selected.saturating_add_signed(step)).or(rows.last()).map(|function| key_of(function));
        (self.selected, self.scroll) = (next, 0);
    }

    pub fn press(&mut self, key: KeyEvent) -> Action {
        self.message.clear();
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Action::Quit,
            KeyCode::Char(character) if self.is_typing => self.filter.push(character),
            KeyCode::Backspace if self.is_typing => _ = self.filter.pop(),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Esc => (self.is_typing, self.filter) = (false, String::new()),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Up | KeyCode::Char('k') => self.move_selection(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_selection(1),
            KeyCode::PageUp => self.scroll = self.scroll.saturating_sub(5),
            KeyCode::PageDown => self.scroll += 5,
            KeyCode::Tab => (self.pane, self.scroll) = ((self.pane + 1) % PANES.len(), 0),
            KeyCode::Char('s') => self.sort = (self.sort + 1) % SORTS.len(),
            KeyCode::Char('r') => return Action::Reset,
            KeyCode::Char('w') => return Action::Save,
            KeyCode::Char('q') => return Action::Quit,
            _ => {}
        }
        Action::None
    }
}
