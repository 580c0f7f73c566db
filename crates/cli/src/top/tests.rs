use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode::{self, Char, Down, End, Enter, Esc, Tab, Up};
use slowcall_profile::Profile;

use super::draw::draw;
use super::state::View;

const UPSTREAM: &str = "waiting in fetch (upstream_connection.c:41), blocked in read on 10.0.0.7:5432";

fn worst(cost: u64, path: &str, why: &str) -> String {
    format!(
        r#"{{"cost": {cost}, "description": "GET {path}", "path": ["serve"], "tid": 42, "started": {cost}, "why": "{why}"}}"#
    )
}

/// A server's profile after some seconds. `newer` is put before its worst calls.
fn shop(seconds: u64, newer: &str) -> Profile {
    let fetch = worst(5_000_000, "/a", &format!("5.00 ms, 5,000x the median; {UPSTREAM}"));
    let sort = worst(3_000_000, "/b", "3.00 ms, 3,000x the median; running in sort (rank.c:7)");
    let json = format!(
        r#"{{"format": 1, "command": ["/bin/shop"], "duration": {seconds}000000000, "functions": [
        {{"id": 0, "name": "serve", "calls": {seconds}000, "total": 19000000, "self": 10000000, "min": 1000, "p50": 1000,
          "p99": 3000, "max": 5000000, "histogram": [[1000, 1000, {seconds}000]], "late": {{"calls": 5, "total": 16000000}},
          "causes": [{{"why": "{UPSTREAM}", "calls": 3, "total": 12000000, "max": 5000000, "worst": {fetch}}},
                     {{"why": "preempted", "calls": 2, "total": 4000000, "max": 2000000}}],
          "worst": [{newer}{fetch}, {sort}]}},
        {{"id": 1, "name": "lookup\u001b[2J", "calls": 9, "total": 9000, "max": 1000}},
        {{"id": 2, "name": "reload"}},
        {{"id": 3, "name": "fsync", "role": "wait"}}],
        "paths": [{{"path": ["serve", "lookup\u001b[2J"], "ids": [0, 1], "calls": 9, "total": 9000}},
                  {{"path": ["serve"], "ids": [0], "calls": {seconds}000, "total": 19000000}}],
        "in_flight": [{{"path": ["serve"], "description": "GET /c", "elapsed": 2500000000, "tid": 42,
            "stuck": {{"state": "blocked", "syscall": "futex", "on": "table_lock", "time": 2400000000,
                "frames": [{{"function": "serve", "file": "/src/request_handler.c", "line": 9, "own": true}}]}},
            "waited_for": {{"tid": 43, "thread": "compactor", "time": 2400000000}}}}]}}"#
    );
    Profile::from_json(json).unwrap()
}

fn view_of(profiles: impl IntoIterator<Item = Profile>, keys: &[KeyCode]) -> View {
    let mut view = View::default();
    profiles.into_iter().for_each(|profile| view.listing.update(profile));
    press(&mut view, keys);
    view
}

fn after(keys: &[KeyCode]) -> View {
    view_of([shop(1, ""), shop(2, "")], keys)
}

fn press(view: &mut View, keys: &[KeyCode]) {
    keys.iter().for_each(|&key| _ = view.press(key.into()));
}

fn screen(view: &mut View, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw(frame, view)).unwrap();
    terminal.backend().to_string()
}

fn usual_screen(view: &mut View) -> String {
    screen(view, 80, 24)
}

fn with_a_worse_call() -> Profile {
    shop(3, &(worst(9_000_000, "/new", "9.00 ms") + ","))
}

fn of_kind(kind: &str, name: &str) -> View {
    let json = format!(
        r#"{{"format": 2, "duration": 1000000000, "functions": [{{"name": "{name}", "kind": "{kind}", "calls": 90,
            "max": 5000000, "late": {{"calls": 3}}, "worst": [{{"cost": 5000000, "tid": 42, "why": "preempted"}}],
            "causes": [{{"why": "preempted", "calls": 3, "total": 12000000, "max": 5000000}}]}}]}}"#
    );
    view_of([Profile::from_json(json).unwrap()], &[])
}

#[test]
fn the_first_screen() {
    insta::assert_snapshot!(usual_screen(&mut after(&[])));
}

#[test]
fn the_other_panes_wide_and_narrow() {
    let screens = [(1, 60), (2, 130), (3, 40)].map(|(tabs, width)| screen(&mut after(&vec![Tab; tabs]), width, 12));
    insta::assert_snapshot!(screens.concat());
}

#[test]
fn loops_and_spans_have_their_own_words() {
    let screens =
        [("stall", "main in serve"), ("span", "request")].map(|(kind, name)| screen(&mut of_kind(kind, name), 112, 11));
    insta::assert_snapshot!(screens.concat());
}

#[test]
fn a_wait_that_was_never_called_is_left_out_but_a_chosen_function_is_not() {
    let screen = usual_screen(&mut after(&[]));
    assert_eq!([screen.contains("fsync"), screen.contains("reload")], [false, true]);
}

#[test]
fn a_function_without_causes_shows_those_of_the_others() {
    assert!(usual_screen(&mut after(&[Down])).contains("upstream_connection.c:41"));
}

#[test]
fn enter_opens_a_cause_a_worst_call_or_a_call_in_flight() {
    let ways = [(&[Enter, Enter][..], "/a"), (&[Enter, Down, Down, Down, Enter], "/b"), (&[Tab, Enter], "/c")];
    for (keys, path) in ways {
        let text = after(keys).opened.unwrap().text(80);
        assert!(text.contains(&format!("GET {path}")), "{text}");
    }
}

#[test]
fn a_cause_without_a_call_says_so() {
    assert!(usual_screen(&mut after(&[Enter, Down, Enter])).contains("none to open"));
}

#[test]
fn escape_goes_back_one_step_at_a_time() {
    assert_eq!(usual_screen(&mut after(&[Enter, Enter, Esc])), usual_screen(&mut after(&[Enter])));
    assert_eq!(usual_screen(&mut after(&[Enter, Enter, Esc, Esc])), usual_screen(&mut after(&[])));
}

#[test]
fn an_opened_call_stays_put_while_the_profile_changes() {
    let mut view = after(&[Enter, Down, Down, Enter]);
    let below_title = |view: &mut View| usual_screen(view).split_once('\n').unwrap().1.to_owned();
    let before = below_title(&mut view);
    view.listing.update(with_a_worse_call());
    assert_eq!(below_title(&mut view), before);
}

#[test]
fn the_cursor_follows_its_call_when_a_worse_one_comes_and_the_clock_is_measured_anew() {
    let mut view = after(&[Enter, Down, Down]);
    let mut later = with_a_worse_call();
    later.functions[0].worst[1].started += 40;
    view.listing.update(later);
    assert!(usual_screen(&mut view).contains("▸ 5.00 ms  GET /a"));
}

#[test]
fn an_opened_call_scrolls_back_at_once_from_its_end() {
    let mut view = after(&[Enter, Enter, End]);
    screen(&mut view, 80, 6);
    press(&mut view, &[Up]);
    assert!(screen(&mut view, 80, 6).contains("1 more line ↓"));
}

#[test]
fn a_cause_is_whole_or_absent_at_any_size() {
    for (width, height) in (40..100).step_by(9).flat_map(|width| (11..25).map(move |height| (width, height))) {
        let screen = screen(&mut after(&[]), width, height);
        assert!(screen.contains("upstream_connection.c:41"), "{screen}");
        assert_eq!(screen.matches("waiting").count(), screen.matches("10.0.0.7:5432").count(), "{screen}");
    }
}

#[test]
fn a_stack_that_does_not_fit_leaves_its_cause_whole() {
    let mut profile = shop(1, "");
    profile.in_flight[0].why = "blocked on table_lock (request_handler.c:9)".into();
    assert!(screen(&mut view_of([profile], &[Tab]), 80, 7).contains("why  blocked on table_lock"));
}

#[test]
fn the_entry_at_the_cursor_is_in_view() {
    assert!(screen(&mut after(&[Enter, Down, Down, Down]), 80, 10).contains("▸ 3.00 ms  GET /b"));
}

#[test]
fn a_filter_takes_the_letters_that_are_keys() {
    let screen = usual_screen(&mut after(&[Char('/'), Char('r'), Char('e'), Enter]));
    assert_eq!([screen.contains("reload"), screen.contains("serve")], [true, false]);
}

#[test]
fn no_size_breaks_it_or_lets_a_control_byte_through() {
    for keys in [&[][..], &[Down], &[Enter, Enter], &[Tab, Enter], &[Tab, Tab, Down]] {
        let mut view = after(keys);
        for (width, height) in (1..130).step_by(7).flat_map(|width| (0..9).map(move |height| (width, height))) {
            assert!(!screen(&mut view, width, height).contains('\x1b'));
        }
    }
}
