//! Where the user is in the live view, and what keys do.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use slowcall_profile::Profile;

use super::entries::{Entry, EntryKey, Pane};
use super::listing::Listing;
use super::opened::Opened;

/// How many entries PgUp and PgDn pass.
const ENTRIES_A_PAGE: isize = 5;

pub enum Action {
    None,
    Quit,
    Reset,
    Save,
}

/// It follows its entry as others come and go. Once that is gone, it stays where it was.
struct Cursor {
    key: EntryKey,
    index: usize,
}

#[derive(Default)]
pub struct View {
    pub listing: Listing,
    pub pane: Pane,
    cursor: Option<Cursor>,
    pub opened: Option<Opened>,
    pub is_typing: bool,
    pub message: String,
    pub has_color: bool,
}

impl View {
    pub fn reset(&mut self, profile: Profile) {
        self.listing.reset(profile);
        self.cursor = None;
        self.message = "Reset. A saved profile still has the earlier figures.".into();
    }

    /// Whether the arrow keys choose a function, rather than an entry of the pane.
    pub fn is_in_table(&self) -> bool {
        self.pane == Pane::Why && self.cursor.is_none()
    }

    /// The pane's entries, and the one that the cursor is on.
    pub fn entries(&self) -> (Vec<Entry<'_>>, Option<usize>) {
        let entries = self.pane.entries(&self.listing);
        let follow = |cursor: &Cursor| {
            let near =
                entries.iter().enumerate().filter_map(|(index, entry)| Some((entry.key.distance(&cursor.key)?, index)));
            near.min().map_or(cursor.index, |(_, index)| index)
        };
        let index = self.cursor.as_ref().map_or(0, follow);
        let last = entries.len().checked_sub(1).filter(|_| !self.is_in_table());
        (entries, last.map(|last| index.min(last)))
    }

    pub fn press(&mut self, key: KeyEvent) -> Action {
        self.message.clear();
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Action::Quit,
            code if self.is_typing => self.type_filter(code),
            KeyCode::Char('q') => return Action::Quit,
            KeyCode::Char('w') => return Action::Save,
            code if self.opened.is_some() => self.read_call(code),
            KeyCode::Char('r') => return Action::Reset,
            code => self.browse(code),
        }
        Action::None
    }

    fn type_filter(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(character) => self.listing.filter.push(character),
            KeyCode::Backspace => _ = self.listing.filter.pop(),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Esc => {
                self.is_typing = false;
                self.listing.filter.clear();
            }
            other => self.browse(other),
        }
    }

    fn read_call(&mut self, key: KeyCode) {
        let Some(opened) = &mut self.opened else { return };
        // Drawing brings a line that is too far down back into range.
        opened.scroll = match key {
            KeyCode::Esc | KeyCode::Left => return self.opened = None,
            KeyCode::Up | KeyCode::Char('k') => opened.scroll.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => opened.scroll.saturating_add(1),
            KeyCode::PageUp => opened.scroll.saturating_sub(opened.page),
            KeyCode::PageDown | KeyCode::Char(' ') => opened.scroll.saturating_add(opened.page),
            KeyCode::Home => 0,
            KeyCode::End => usize::MAX,
            _ => return,
        };
    }

    fn browse(&mut self, key: KeyCode) {
        let is_in_table = self.is_in_table();
        match key {
            KeyCode::Up | KeyCode::Char('k') if is_in_table => self.listing.move_selection(-1),
            KeyCode::Down | KeyCode::Char('j') if is_in_table => self.listing.move_selection(1),
            KeyCode::Enter | KeyCode::Right if is_in_table => self.move_cursor(0),
            KeyCode::Up | KeyCode::Char('k') => self.move_cursor(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_cursor(1),
            KeyCode::PageUp => self.move_cursor(-ENTRIES_A_PAGE),
            KeyCode::PageDown => self.move_cursor(ENTRIES_A_PAGE),
            KeyCode::Enter | KeyCode::Right => self.open(),
            KeyCode::Esc if is_in_table => self.listing.filter.clear(),
            KeyCode::Esc | KeyCode::Left => self.show_pane(0),
            KeyCode::Tab => self.show_pane(self.pane as usize + 1),
            KeyCode::BackTab => self.show_pane(self.pane as usize + Pane::ALL.len() - 1),
            KeyCode::Char('/') => {
                self.is_typing = true;
                self.cursor = None;
            }
            KeyCode::Char('s') => self.listing.sort_by_next(),
            _ => {}
        }
    }

    fn show_pane(&mut self, index: usize) {
        self.pane = Pane::ALL[index % Pane::ALL.len()];
        self.cursor = None;
    }

    fn move_cursor(&mut self, step: isize) {
        if self.is_in_table() {
            // Another function may come to rank first, and must not take the pane from under the cursor.
            self.listing.move_selection(0);
        }
        let (entries, at) = self.entries();
        let index = at.unwrap_or(0).saturating_add_signed(step).min(entries.len().saturating_sub(1));
        self.cursor = entries.get(index).map(|entry| Cursor { key: entry.key.clone(), index });
    }

    fn open(&mut self) {
        self.move_cursor(0);
        let (mut entries, Some(index)) = self.entries() else { return };
        let Entry { key, call, .. } = entries.swap_remove(index);
        self.opened = call.map(|call| Opened::new(&self.listing.profile, call));
        if self.opened.is_none() && matches!(key, EntryKey::Cause(..)) {
            self.message = "No call with this cause was kept, so there is none to open.".into();
        }
    }
}
