//! Lays the live view out, at any size.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use slowcall_profile::{Profile, escape, units, wrap};

use super::entries::Pane;
use super::opened::Opened;
use super::state::View;
use super::{list, table};

const MOST_MESSAGE_LINES: usize = 3;

pub fn draw(frame: &mut Frame, view: &mut View) {
    let status = status(view, frame.area().width.into());
    let heights = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(status.len() as u16)];
    let [title, body, footer] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Line::from(heading(&view.listing.profile)).bold(), title);
    frame.render_widget(Paragraph::new(status).dim(), footer);
    let accent = if view.has_color { Style::new().fg(Color::Cyan) } else { Style::new() };
    match &mut view.opened {
        Some(opened) => draw_call(frame, body, opened, accent),
        None => draw_overview(frame, body, view, accent),
    }
}

fn heading(profile: &Profile) -> String {
    let name = profile.command.first().map_or("", |name| name.rsplit('/').next().unwrap_or_default());
    let mut heading = format!("{}  {}", escape(name), units::cost(profile.duration, "ns"));
    if let Some(age) = profile.in_flight.iter().map(|call| call.elapsed).max() {
        heading += &format!("  {} in flight, the oldest for {}", profile.in_flight.len(), units::cost(age, "ns"));
    }
    heading
}

fn status(view: &View, width: usize) -> Vec<Line<'static>> {
    if !view.message.is_empty() {
        return wrap(&view.message, width).into_iter().take(MOST_MESSAGE_LINES).map(Line::from).collect();
    }
    let filter = escape(&view.listing.filter);
    let keys = match view.pane {
        _ if view.is_typing => format!("/{filter}_"),
        _ if view.opened.is_some() => "q quit  esc back  ↑↓ PgUp PgDn scroll  w save".to_owned(),
        _ if view.is_in_table() && !filter.is_empty() => {
            format!("/{filter}  esc clears  q quit  ↑↓ select  enter go below  tab pane")
        }
        _ if view.is_in_table() => {
            "q quit  ↑↓ select  enter go below  tab pane  s sort  / filter  r reset  w save".to_owned()
        }
        Pane::Tree => "q quit  ↑↓ scroll  esc back  tab pane  / filter  r reset  w save".to_owned(),
        _ => "q quit  ↑↓ select  enter open  esc back  tab pane  / filter  r reset  w save".to_owned(),
    };
    vec![Line::from(keys)]
}

fn draw_overview(frame: &mut Frame, area: Rect, view: &View, accent: Style) {
    // The causes need the room more than the lesser functions do.
    let rows = view.listing.rows().0.len().min(usize::from(area.height / 4)).max(1);
    let heights = [Constraint::Length(rows as u16 + 1), Constraint::Length(1), Constraint::Fill(1)];
    let [upper, tabs, pane] = Layout::vertical(heights).areas(area);
    let highlight = match view.pane {
        Pane::Why if view.is_in_table() => Style::new().reversed(),
        Pane::Why => Style::new().bold(),
        _ => Style::new(),
    };
    table::draw(frame, upper, &view.listing, accent, highlight);

    let (entries, cursor) = view.entries();
    let (lines, below) = list::fit(&entries, cursor, pane.width.into(), pane.height.into());
    let lines = if entries.is_empty() { vec![Line::from(" None yet.")] } else { lines };
    frame.render_widget(Paragraph::new(lines), pane);
    let tab = |pane: Pane| match pane.title() {
        title if pane == view.pane => Span::styled(format!("[{title}]"), accent.bold()),
        title => Span::styled(format!(" {title} "), accent),
    };
    let more = if below > 0 { format!(" {} more ↓", units::count(below)) } else { String::new() };
    draw_rule(frame, tabs, Line::from_iter(Pane::ALL.map(tab)), &more, accent);
}

fn draw_call(frame: &mut Frame, area: Rect, opened: &mut Opened, accent: Style) {
    let [rule, page] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    let text = opened.text(page.width.into());
    let count = text.lines().count();
    opened.page = usize::from(page.height).max(1);
    opened.scroll = opened.scroll.min(count.saturating_sub(opened.page));
    // Only headings start at the edge.
    let line = |text| if str::starts_with(text, ' ') { Line::from(text) } else { Line::from(text).bold() };
    let lines: Vec<_> = text.lines().skip(opened.scroll).take(opened.page).map(line).collect();
    let below = count - opened.scroll - lines.len();
    frame.render_widget(Paragraph::new(lines), page);
    let title = Line::styled(format!("As it was at {} ", units::cost(opened.moment(), "ns")), accent);
    let more = if below > 0 { format!(" {} ↓", units::counted(below, "more line")) } else { String::new() };
    draw_rule(frame, rule, title, &more, accent);
}

/// A line across the screen, with text at either end. The left has the first claim to the room.
fn draw_rule(frame: &mut Frame, area: Rect, left: Line, right: &str, accent: Style) {
    let right = Span::styled(right, accent);
    let between = usize::from(area.width).saturating_sub(left.width() + right.width());
    let mut line = left;
    line.extend([Span::from("─".repeat(between)).dim(), right]);
    frame.render_widget(line, area);
}
