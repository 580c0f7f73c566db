//! The live view: what is slow and how often in a table, why in a pane below it, and then one call in full.

mod draw;
mod entries;
mod list;
mod listing;
mod opened;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod words;

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};

use self::state::{Action, View};
use crate::attach::Attached;
use crate::session::TICK;

const REFRESH: Duration = Duration::from_millis(500);

/// Shows the profile until the user quits, the terminal hangs up or the process ends.
pub fn show(attached: &Attached, output: &Path) -> Result<()> {
    let mut terminal = ratatui::try_init()?;
    let result = watch(&mut terminal, attached, output);
    let _ = ratatui::try_restore();
    if has_hung_up(Duration::ZERO) {
        // Dropping it would complain on that terminal, and panic.
        std::mem::forget(terminal);
        return Ok(());
    }
    result
}

fn watch(terminal: &mut DefaultTerminal, attached: &Attached, output: &Path) -> Result<()> {
    let session = attached.session();
    let mut view = View::default();
    view.has_color = crate::shell::output::text_options(io::stdout()).color;
    // A warning on standard error would be drawn over.
    let (sender, warnings) = mpsc::channel();
    session.search_for_unmatched(move |warning| _ = sender.send(warning));
    let mut hint = String::new();
    let mut refreshed = None::<Instant>;
    while attached.wait(Duration::ZERO) {
        if refreshed.is_none_or(|at| at.elapsed() >= REFRESH) {
            let profile = session.profile();
            // The first profile is too early to tell who does the work. A key dismisses the hint for good.
            if refreshed.is_some() && view.message == hint && !view.is_typing {
                hint = attached.hint_at_children(&profile).unwrap_or_default();
                view.message.clone_from(&hint);
            }
            view.listing.update(profile);
            refreshed = Some(Instant::now());
        }
        if view.message.is_empty() && !view.is_typing {
            view.message = warnings.try_recv().unwrap_or_default();
        }
        terminal.draw(|frame| draw::draw(frame, &mut view))?;
        // crossterm would read from a terminal that has hung up for ever, so it is asked only when there is input.
        if has_hung_up(TICK) {
            break;
        }
        let Some(Event::Key(key)) = event::poll(Duration::ZERO)?.then(event::read).transpose()? else { continue };
        match view.press(key) {
            Action::None => {}
            Action::Quit => break,
            Action::Reset => {
                session.recording.recorder().header().expire_before.set(session.recording.now());
                view.reset(session.profile());
            }
            Action::Save => {
                view.message = match session.profile_with_sources().export(output) {
                    Ok(()) => format!("Saved {}", output.display()),
                    Err(error) => error.to_string(),
                };
            }
        }
    }
    Ok(())
}

/// Waits for a key or a hang-up, for at most `limit`.
fn has_hung_up(limit: Duration) -> bool {
    let (keyboard, screen) = (io::stdin(), io::stdout());
    let mut ends = vec![PollFd::new(screen.as_fd(), PollFlags::empty())];
    ends.extend(keyboard.is_terminal().then(|| PollFd::new(keyboard.as_fd(), PollFlags::POLLIN)));
    let _ = poll(&mut ends, PollTimeout::try_from(limit).unwrap_or(PollTimeout::MAX));
    ends.iter().filter_map(PollFd::revents).any(|events| events.contains(PollFlags::POLLHUP))
}
