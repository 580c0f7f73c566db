"""The HTML report by keyboard alone, on a phone, and in both themes."""

import page_profiles as profiles
import pytest
from page import NARROW, WIDE, cause_link, serious_findings, tab_to
from playwright.sync_api import expect

pytestmark = pytest.mark.readers
SCREENS = {"wide": WIDE, "narrow": NARROW}
# Between them they have every kind of section.
VIEWS = [
    (profiles.holder, ["", "#function=handle", "#function=handle&cause=1", "#function=handle&call=1"]),
    (profiles.sleep, ["#search=sleep&zoom=1", "#function=handle&call=1&stack=1"]),
    (profiles.groups, ["#function=sort"]),
    (profiles.stalls, [""]),
    (profiles.stuck, ["#flight=1"]),
    (profiles.released, ["#function=nothing", "#function=lookup"]),
]


def each_view(visit, views=VIEWS, **look):
    for record, addresses in views:
        tab = visit(record, **look)
        for address in addresses:
            tab.goto(tab.url.partition("#")[0] + (address or "#"))
            yield tab


@pytest.mark.parametrize("screen", SCREENS)
def test_keys_lead_from_the_cause_to_a_calls_stack(visit, screen):
    tab = visit(profiles.sleep, screen=SCREENS[screen])
    tab_to(tab, cause_link(tab, "sleeping in fetch"), most=12)
    tab.keyboard.press("Enter")
    tab_to(tab, tab.locator("#calls .row a").first, most=2)
    tab.keyboard.press("Enter")
    tab_to(tab, tab.locator("#timeline .lane").nth(1).locator(".box").first, most=5)
    while "blocked" not in tab.evaluate("document.activeElement.className"):
        before = tab.evaluate("document.activeElement.title")
        tab.keyboard.press("ArrowRight")
        assert tab.evaluate("document.activeElement.title") != before
    expect(tab.locator(".chosen-bar")).to_contain_text("hidden_sleep.c:9")


def test_a_function_is_its_name_and_two_keys_away(visit):
    tab = visit(profiles.sqlite)
    tab.keyboard.type("/sqlite3VdbeExec\n")
    expect(tab.locator("h1")).to_have_text("sqlite3VdbeExec")
    expect(tab.locator("h1")).to_be_focused()


def test_the_table_is_one_stop_and_arrows_move_in_it(visit):
    tab = visit(profiles.sqlite)
    rows = tab.locator("#functions tbody a")
    for key in ["/", "ArrowDown", "ArrowDown", "ArrowDown"]:
        tab.keyboard.press(key)
    expect(rows.nth(2)).to_be_focused()
    tab.keyboard.press("Tab")
    expect(tab.locator("#functions .more")).to_be_focused()


def test_enter_on_a_marker_opens_its_call(visit):
    tab = visit(profiles.released, "#function=lookup")
    tab.keyboard.press("Tab")
    tab.keyboard.press("ArrowRight")
    tab.keyboard.press("Enter")
    expect(tab.locator("h1")).to_have_text("50.2 ms id=42 key=null")


def test_keys_zoom_the_flame_graph_in_and_out(visit):
    tab = visit(profiles.released)
    tab.locator("#tree .box").first.focus()
    for key in ["ArrowDown", "ArrowDown", "Enter"]:
        tab.keyboard.press(key)
    expect(tab.locator("#tree .flame-bar code")).to_have_text("lookup")
    tab.keyboard.press("Escape")
    expect(tab.locator("#tree .box").first).to_be_focused()
    expect(tab.locator("#tree .flame-bar code")).to_have_count(0)


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("screen", SCREENS)
def test_axe_finds_nothing_serious(visit, screen, theme):
    for tab in each_view(visit, screen=SCREENS[screen], theme=theme):
        assert serious_findings(tab) == [], tab.url


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_colour_of_text_has_aa_contrast_on_what_lies_under_it(visit, theme):
    """axe-core gives no verdict on text that overlaps, as that of boxes may."""
    ratios = visit(profiles.released, theme=theme).evaluate("""() => {
        const luminance = (name) => {
            document.body.style.outlineColor = `var(--${name})`;
            const channels = getComputedStyle(document.body).outlineColor.match(/\\d+/g).map((part) => part / 255);
            const [r, g, b] = channels.map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
            return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
        };
        const fills = "own own-1 own-2 own-3 library blocked running runnable faulting callee highlight".split(" ");
        const plain = ["text", "quiet", "accent", "hot"].flatMap((ink) => [[ink, "page"], [ink, "card"]]);
        const pairs = [...plain, ...fills.map((fill) => ["text", fill]), ["quiet", "highlight"]];
        return pairs.map((pair) => [pair, Math.max(...pair.map(luminance)) / Math.min(...pair.map(luminance))]);
    }""")
    assert [(pair, ratio) for pair, ratio in ratios if ratio < 4.5] == []


def test_nothing_is_cut_off_or_tiny_on_a_phone(visit):
    hard = [(profiles.hostile, [""]), (profiles.sqlite, ["", "#function=sqlite3VdbeExec&call=1"])]
    for tab in each_view(visit, VIEWS + hard, screen=NARROW):
        faults = tab.evaluate("""() => {
            const shown = [...document.querySelectorAll("main *")].filter((element) => element.checkVisibility());
            const isOutside = (element) => element.getBoundingClientRect().right > innerWidth;
            const isTiny = (element) => element.textContent && parseFloat(getComputedStyle(element).fontSize) < 12;
            return shown.filter((element) => isOutside(element) || isTiny(element)).map((element) => element.outerHTML);
        }""")
        assert faults == [], tab.url
