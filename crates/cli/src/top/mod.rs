//! The live view.

mod draw;
mod panes;
mod state;

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};

use self::state::{Action, View};
use crate::attach::Attached;
use crate::session::TICK;

const REFRESH: Duration = Duration::from_millis(500);

/// Shows the profile until the user quits or the process ends.
pub fn show(attached: &Attached, output: &Path) -> Result<()> {
    let mut terminal = ratatui::try_init()?;
    let result = watch(&mut terminal, attached, output);
    let _ = ratatui::try_restore();
    result
}

fn watch(terminal: &mut DefaultTerminal, attached: &Attached, output: &Path) -> Result<()> {
    let session = attached.session();
    let mut view = View::default();
    view.has_color = crate::shell::output::text_options(std::io::stdout()).color;
    // A warning on standard error would be drawn over.
    let (sender, warnings) = mpsc::channel();
    session.search_for_unmatched(move |warning| _ = sender.send(warning));
    let mut refreshed = None::<Instant>;
    while attached.wait(Duration::ZERO) {
        if refreshed.is_none_or(|at| at.elapsed() >= REFRESH) {
            view.update(session.profile());
            refreshed = Some(Instant::now());
        }
        if view.message.is_empty() && !view.is_typing {
            view.message = warnings.try_recv().unwrap_or_default();
        }
        terminal.draw(|frame| draw::draw(frame, &view))?;
        let Some(Event::Key(key)) = event::poll(TICK)?.then(event::read).transpose()? else { continue };
        match view.press(key) {
            Action::None => {}
            Action::Quit => break,
            Action::Reset => {
                session.recording.recorder().header().expire_before.set(session.recording.now());
                view.reset(session.profile());
            }
            Action::Save => {
                view.message = match session.profile().export(output) {
                    Ok(()) => format!("Saved {}", output.display()),
                    Err(error) => error.to_string(),
                };
            }
        }
    }
    Ok(())
}
