"""The HTML report's address: reloading, sharing, going back, and names that try to be more than text."""

import re
from urllib.parse import quote

import page_profiles as profiles
import pytest
from page import address_of, cause_link, open_call_with_cause
from playwright.sync_api import expect

pytestmark = pytest.mark.readers
CHOICES = {
    "function": lambda tab: tab.locator("#functions tbody a").nth(3).click(),
    "zoom": lambda tab: tab.locator("#tree .box[aria-level='3']").first.click(),
    "call": lambda tab: [tab.locator("#functions tbody a").first.click(), tab.locator("#worst a").first.click()],
    "search": lambda tab: tab.locator("#search").fill("btree"),
    "sort": lambda tab: tab.locator("#sort-calls").click(),
}


def view(tab):
    return tab.locator("main").text_content()


@pytest.mark.parametrize("choice", CHOICES)
def test_a_reload_gives_the_same_view(visit, choice):
    tab = visit(profiles.sqlite)
    start = view(tab)
    CHOICES[choice](tab)
    chosen = view(tab)
    tab.reload()
    assert start != chosen == view(tab)


@pytest.mark.parametrize("choice", CHOICES)
def test_the_address_gives_the_same_view_in_a_new_tab(visit, choice):
    tab = visit(profiles.sqlite)
    CHOICES[choice](tab)
    assert view(visit(profiles.sqlite, address_of(tab))) == view(tab)


def test_a_shared_zoom_opens_at_the_flame_graph(visit):
    expect(visit(profiles.sqlite, "#zoom=3").get_by_role("button", name="Zoom out")).to_be_in_viewport()


@pytest.mark.parametrize("choice", ["function", "zoom"])
def test_back_gives_the_view_before(visit, choice):
    tab = visit(profiles.sqlite)
    start = view(tab)
    CHOICES[choice](tab)
    tab.go_back()
    assert view(tab) == start


def test_back_returns_to_the_row_that_was_chosen(visit):
    tab = visit(profiles.sqlite)
    row = tab.locator("#functions tbody a").last
    row.click()
    tab.go_back()
    expect(row).to_be_focused()
    expect(row).to_be_in_viewport()


def test_back_leads_from_a_call_to_its_cause_and_to_the_start(visit):
    tab = visit(profiles.sleep)
    open_call_with_cause(tab, "sleeping in fetch")
    tab.go_back()
    expect(tab.locator("h1")).to_contain_text("Sleeping in fetch")
    tab.go_back()
    expect(tab.locator("#causes")).to_be_visible()


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("#function=missing", "“missing”, which is not in this profile"),
        ("#function=lookup&call=3", "lookup has 2 kept calls"),
        ("#function=lookup&call=0", "lookup has 2 kept calls"),
        ("#function=lookup&call=length", "lookup has 2 kept calls"),
        ("#function=lookup&cause=1", "lookup has 0 causes"),
        ("#flight=9", "open call “9”"),
        ("#call=1", "names no function"),
        ("#function=%E0%A4%A", "not in this profile"),
        (f"#function={quote(profiles.MARKUP)}", profiles.MARKUP),
    ],
)
def test_an_address_of_nothing_opens_the_start_and_says_so(visit, address, words):
    tab = visit(profiles.released, address)
    expect(tab.get_by_role("alert")).to_contain_text(words)
    expect(tab.locator("#functions")).to_be_visible()


def test_a_zoom_or_a_sort_that_makes_no_sense_is_ignored(visit):
    assert view(visit(profiles.released, "#zoom=99999&sort=__proto__")) == view(visit(profiles.released))


def test_markup_stays_text_from_the_cause_to_the_call_and_through_the_address(visit):
    tab = visit(profiles.hostile)
    cause_link(tab, "mutex.*held by").click()
    tab.locator("#calls .row a").first.click()
    tab.reload()
    for part in ["nav", "h1", ".why", "#source mark", "#timeline", "#inside"]:
        expect(tab.locator(part).first).to_contain_text(profiles.MARKUP)
    assert tab.locator("img").count() == 0
    assert not re.search("[<>\"' ]", address_of(tab))


def test_a_character_that_reorders_text_is_spelled_out(visit):
    expect(visit(profiles.released, "#function=a%E2%80%AEb").get_by_role("alert")).to_contain_text(r"a\u{202e}b")
