"""What the parts of the benchmark share. They run in a folder of their own, which holds the built `target`."""

import json
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TARGET_DIR = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
SLOWCALL = TARGET_DIR / "release/slowcall"


def output(*command: object, stdin: str | None = None, **env: str) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, input=stdin, env=os.environ | env, check=True, capture_output=True, text=True).stdout


def slowcall(*options: object) -> list[object]:
    return [SLOWCALL, "run", *options, "--"]


def profile() -> dict[str, Any]:
    return dict(json.loads(Path("slowcall.json").read_text()))


def saved(name: str) -> dict[str, Any]:
    """A function of the last profile."""
    namesakes = (entry for entry in profile()["functions"] if entry["name"] == name)
    return dict(max(namesakes, key=lambda entry: entry["calls"]))


def table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    print("\n| " + " | ".join(headings) + " |\n|---|" + "--:|" * (len(headings) - 1))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
