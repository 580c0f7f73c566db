//! The live view.

mod draw;
mod panes;
mod state;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use ratatui::crossterm::event::{self, Event};

use self::state::{Action, View};
use crate::attach::Attached;
use crate::session::TICK;

const REFRESH: Duration = Duration::from_millis(500);

/// Shows the profile until the user quits or the process ends.
pub fn show(attached: &Attached, output: &Path) -> Result<()> {
    let mut terminal = ratatui::try_init()?;
    let (session, mut view, mut refreshed) = (attached.session(), View::default(), None::<Instant>);
    view.has_color = crate::shell::output::text_options(std::io::stdout()).color;
    let mut watch = || {
        while attached.wait(Duration::ZERO) {
            if refreshed.is_none_or(|at| at.elapsed() >= REFRESH) {
                view.update(session.profile());
                refreshed = Some(Instant::now());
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
                    let saved = session.profile().export(output);
                    view.message =
                        saved.map_or_else(|error| error.to_string(), |()| format!("Saved {}", output.display()));
                }
            }
        }
        Ok(())
    };
    let result = watch();
    let _ = ratatui::try_restore();
    result
}
