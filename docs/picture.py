"""Makes docs/page.png, the README's picture, from a real run. Use it as `. .ci/environment; python docs/picture.py`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parent.parent
SLOWCALL = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/slowcall"
WIDTH = 1100


def record(folder: Path) -> Path:
    """Profiles the README's server, and gives the report."""
    for name in ["writer_lock.c", "server.h"]:
        shutil.copy(ROOT / "tests/mysteries" / name, folder)
    # The picture is to show no path of the machine that made it.
    commands: list[list[str | Path]] = [
        ["cc", "-O2", "-g", "-pthread", f"-ffile-prefix-map={folder}=.", "writer_lock.c", "-o", "server"],
        [SLOWCALL, "run", "--", "./server"],
        [SLOWCALL, "report", "-o", "report.html"],
    ]
    for command in commands:
        subprocess.run(command, cwd=folder, check=True)
    return folder / "report.html"


def photograph(report: Path) -> None:
    """Takes the costliest call of the costliest cause, down to its flame graph."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
        tab.goto(report.as_uri())
        tab.locator("#causes .row a").first.click()
        tab.locator("#calls .row a").first.click()
        bottom = tab.locator("#inside").evaluate("section => section.getBoundingClientRect().bottom")
        clip_height = bottom + 16
        tab.screenshot(
            path=ROOT / "docs/page.png", full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": clip_height}
        )


with tempfile.TemporaryDirectory() as scratch:
    photograph(record(Path(scratch)))
