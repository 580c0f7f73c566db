"""Opens the HTML report in Chromium. Any error in its console, or any request, fails the test."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from harness import ROOT, Workshop
from playwright.sync_api import expect, sync_playwright

READERS = Path(os.environ.get("SLOWCALL_READERS", ROOT / "target/readers"))
WIDE = {"width": 1280, "height": 800}
NARROW = {"width": 390, "height": 844}

expect.set_options(timeout=30_000)
reports = {}


def report_of(record, folders):
    """The report of a function in page_profiles.py, which is recorded once for all tests."""
    if record not in reports:
        with contextlib.closing(Workshop(folders.mktemp(record.__name__))) as shop:
            record(shop)
            outcome = shop.slowcall("report", "-o", "report.html")
        assert outcome.status == 0, outcome.stderr
        reports[record] = (shop.folder / "report.html").as_uri(), outcome.profile
    return reports[record]


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextlib.contextmanager
def visits(browser, folders):
    """Gives a function that opens a report in a new tab. The tab's `profile` is what was saved."""
    faults = []
    tabs = []

    def visit(record, address="", screen=WIDE, theme="light"):
        url, profile = report_of(record, folders)
        tab = browser.new_page(viewport=screen, color_scheme=theme)
        tabs.append(tab)
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
        tab.on("request", lambda request: request.url.partition("#")[0] != url and faults.append(request.url))
        tab.goto(url + address)
        tab.profile = profile
        return tab

    yield visit
    for tab in tabs:
        tab.close()
    assert faults == []


def address_of(tab):
    return "#" + tab.url.partition("#")[2]


def cause_link(tab, words):
    return tab.locator("#causes .row a", has_text=re.compile(words, re.IGNORECASE)).first


def open_call_with_cause(tab, words):
    cause_link(tab, words).click()
    tab.locator("#calls .row a").first.click()


def tab_to(tab, target, most):
    """Presses Tab until the element has the focus."""
    for _ in range(most):
        tab.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"{target} is more than {most} Tabs away")


def serious_findings(tab):
    """What axe-core finds against WCAG 2.1 AA and its best practices."""
    if not tab.evaluate("'axe' in window"):
        tab.evaluate((READERS / "node_modules/axe-core/axe.min.js").read_text())
    violations = tab.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    serious = [violation for violation in violations if violation["impact"] in ("serious", "critical")]
    return [(found["id"], found["nodes"][0]["html"], found["nodes"][0]["failureSummary"]) for found in serious]
