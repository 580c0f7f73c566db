//! Lays the live view out, at any size.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Cell, Paragraph, Row, Table, TableState};
use slowcall_profile::{Function, escape, units};

use super::panes;
use super::state::{PANES, SORTS, View};

const KEYS: &str = "q quit  ↑↓ select  tab pane  s sort  / filter  r reset  w save  PgUp/PgDn scroll";
/// Each column's heading and width, and the least width of a screen that shows it.
const COLUMNS: [(&str, u16, u16); 8] = [
    ("rate", 10, 40),
    ("calls", 13, 104),
    ("total", 8, 76),
    ("self", 8, 118),
    ("p50", 8, 58),
    ("p99", 8, 49),
    ("max", 8, 0),
    ("recent p99", 12, 90),
];

pub fn draw(frame: &mut Frame, view: &View) {
    let (rows, selected) = view.rows();
    let table_height = (rows.len().min(1000) as u16 + 1).min(frame.area().height.saturating_sub(3) / 2).max(2);
    let heights = [
        Constraint::Length(1),
        Constraint::Length(table_height),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [title, table, tabs, pane, footer] = Layout::vertical(heights).areas(frame.area());
    let accent = if view.has_color { Style::new().fg(Color::Cyan) } else { Style::new() };
    let profile = &view.profile;

    let oldest = profile.in_flight.iter().map(|call| call.elapsed).max();
    let open =
        oldest.map(|age| format!("  {} in flight, the oldest for {}", profile.in_flight.len(), units::cost(age, "ns")));
    let name = profile.command.first().map_or("", |name| name.rsplit('/').next().unwrap_or_default());
    let heading = format!("{}  {}{}", escape(name), units::cost(profile.duration, "ns"), open.unwrap_or_default());
    frame.render_widget(Line::from(heading).bold(), title);
    draw_table(frame, table, view, &rows, selected, accent);

    let tab = |(index, name): (usize, &&str)| {
        Span::styled(format!(" {name} "), if index == view.pane { accent.reversed() } else { accent })
    };
    frame.render_widget(Line::from_iter(PANES.iter().enumerate().map(tab)), tabs);
    let lines = panes::lines(view, rows.get(selected).copied(), pane.width.into());
    let shown =
        lines.iter().skip(view.scroll.min(lines.len().saturating_sub(pane.height.into()))).take(pane.height.into());
    let line = |(is_heading, text): &(bool, String)| {
        Line::styled(escape(text).into_owned(), if *is_heading { Style::new().bold() } else { Style::new() })
    };
    frame.render_widget(Paragraph::new(shown.map(line).collect::<Vec<_>>()), pane);

    let status = match (view.is_typing, view.filter.as_str()) {
        _ if !view.message.is_empty() => view.message.clone(),
        (true, filter) => format!("/{filter}_"),
        (false, "") => KEYS.to_owned(),
        (false, filter) => format!("/{filter}  esc clears  {KEYS}"),
    };
    frame.render_widget(Line::from(escape(&status).into_owned()).dim(), footer);
}

fn draw_table(frame: &mut Frame, area: Rect, view: &View, functions: &[&Function], selected: usize, accent: Style) {
    let is_shown = |index: &usize| area.width >= COLUMNS[*index].2;
    let cells = |name: String, figures: [String; 8]| {
        let figures = figures.into_iter().enumerate().filter(|(index, _)| is_shown(index));
        Row::new([Cell::from(name)].into_iter().chain(figures.map(|(_, text)| Line::from(text).right_aligned().into())))
    };
    let row = |function: &&Function| {
        let figure = |value| {
            if function.max == 0 { "-".into() } else { escape(&units::cost(value, &function.unit)).into_owned() }
        };
        let (rate, recent) =
            view.trend(function).map(|trend| (trend.rate, sparkline(trend.recent.iter().copied()))).unwrap_or_default();
        let (rate, calls, own) = (
            format!("{}/s", units::count(rate.round() as u64)),
            units::count(function.calls),
            units::cost(function.self_time, "ns"),
        );
        cells(
            escape(&function.name).into_owned(),
            [
                rate,
                calls,
                figure(function.total),
                own,
                figure(function.p50),
                figure(function.p99),
                figure(function.max),
                recent,
            ],
        )
    };
    // Only the rows that can be seen are made.
    let first = selected.saturating_sub(usize::from(area.height).saturating_sub(2));
    let widths = [Constraint::Fill(1)]
        .into_iter()
        .chain((0..COLUMNS.len()).filter(is_shown).map(|index| Constraint::Length(COLUMNS[index].1)));
    let headings =
        COLUMNS.map(|(name, ..)| if name == SORTS[view.sort] { format!("▾{name}") } else { name.to_owned() });
    let table = Table::new(functions.iter().skip(first).take(area.height.into()).map(row), widths)
        .header(cells("function".into(), headings).style(accent));
    frame.render_stateful_widget(
        table.row_highlight_style(Style::new().reversed()),
        area,
        &mut TableState::new().with_selected(selected - first),
    );
}

fn sparkline(values: impl DoubleEndedIterator<Item = u64>) -> String {
    let values: Vec<_> = values.rev().take(COLUMNS[7].1.into()).collect();
    let highest = values.iter().copied().max().unwrap_or(0).max(1);
    let bar = |&value: &u64| {
        [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(u128::from(value) * 8).div_ceil(highest.into()) as usize]
    };
    values.iter().rev().map(bar).collect()
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;
    use ratatui::crossterm::event::KeyCode;
    use slowcall_profile::Profile;

    use super::*;

    fn view() -> View {
        let mut view = View::default();
        for step in 1..=3u64 {
            let json = format!(
                r#"{{"format": 1, "command": ["/bin/shop"], "duration": {step}000000000, "functions": [
                {{"id": 0, "name": "lookup\u001b[2J", "calls": {step}000, "total": 9000000, "self": 9000000, "min": 1000, "p50": 1000, "p99": 3000, "max": 5000000,
                  "histogram": [[{step}000, {step}000, {step}000]], "worst": [{{"cost": 5000000, "description": "id=7", "why": "waiting off CPU"}}]}},
                {{"id": 1, "name": "serve", "calls": 1}}],
                "paths": [{{"path": ["serve", "lookup"], "ids": [1, 0], "calls": {step}000, "total": 9000000}}, {{"path": ["serve"], "ids": [1], "calls": 1}}],
                "in_flight": [{{"path": ["serve"], "description": "GET /", "elapsed": 2500000000, "tid": 42}}]}}"#
            );
            view.update(Profile::from_json(json).unwrap());
        }
        view
    }

    fn screen(view: &View, width: u16, height: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| draw(frame, view)).unwrap();
        terminal.backend().to_string()
    }

    #[test]
    fn each_pane_wide_and_narrow() {
        let mut view = view();
        let mut next = |keys: &[KeyCode], width| {
            keys.iter().for_each(|&key| _ = view.press(key.into()));
            screen(&view, width, 10)
        };
        let filter = [KeyCode::Tab, KeyCode::Char('/'), KeyCode::Char('S')];
        insta::assert_snapshot!(
            [next(&[], 120), next(&[KeyCode::Tab, KeyCode::Char('s')], 60), next(&filter, 40)].concat()
        );
    }

    #[test]
    fn causes_and_stacks_are_wrapped() {
        let json = r#"{"format": 1, "duration": 1000000000, "functions": [{"name": "serve", "calls": 90, "max": 5000000,
            "causes": [{"why": "waiting in fetch (upstream_connection.c:41), blocked in read on 10.0.0.7:5432",
                "calls": 3, "total": 12000000, "max": 5000000, "worst": {"description": "GET /a"}}]}],
            "in_flight": [{"path": ["serve"], "elapsed": 2500000000, "tid": 42,
                "stuck": {"state": "blocked", "syscall": "futex", "on": "table_lock", "time": 2400000000,
                    "frames": [{"function": "serve", "file": "/src/request_handler.c", "line": 9, "own": true}]},
                "waited_for": {"tid": 43, "thread": "compactor", "time": 2400000000}}]}"#;
        let mut view = View::default();
        view.update(Profile::from_json(json).unwrap());
        let pane = |pane| {
            view.pane = pane;
            screen(&view, 60, 9)
        };
        insta::assert_snapshot!([0, 1, 3].map(pane).concat());
    }

    #[test]
    fn no_size_breaks_it_or_lets_a_control_byte_through() {
        let view = view();
        for (width, height) in (1..130).step_by(7).flat_map(|width| (0..9).map(move |height| (width, height))) {
            assert!(!screen(&view, width, height).contains('\x1b'));
        }
    }
}
