"""How reports grow with a profile, and how often `diff` is right."""

import json
import subprocess
import time
from pathlib import Path

from common import ROOT, SLOWCALL, output, slowcall, table


def large_profile(functions: int) -> str:
    """A profile with ten paths for each function."""
    names = [f"shop::module{n % 97}::function{n}" for n in range(functions)]

    def function(n: int) -> dict[str, object]:
        worst = [{"cost": 9000 + n - rank, "description": f"id={rank}", "path": [names[n]]} for rank in range(5)]
        figures = {"calls": 100, "total": 10**5, "self": 10**4, "min": 100, "p50": 900, "p99": 5000, "max": 9000 + n}
        histogram = [[100 * step, 100 * step + 5, 5] for step in range(1, 21)]
        return {"id": n, "name": names[n], "module": "shop", **figures, "worst": worst, "histogram": histogram}

    def row(n: int) -> dict[str, object]:
        ids = [int(str(n)[:length]) % functions for length in range(1, len(str(n)) + 1)]
        return {
            "path": [names[id] for id in ids],
            "ids": ids,
            "calls": 10,
            "total": 10 ** (12 - len(ids)),
            "self": 1000,
        }

    paths = [row(n) for n in range(1, 10 * functions + 1)]
    return json.dumps({"format": 1, "functions": [function(n) for n in range(functions)], "paths": paths})


def scaling() -> None:
    def cost(functions: int, name: str) -> str:
        start = time.perf_counter()
        report = [SLOWCALL, "report", f"{functions}.json", "--format", name, "-o", f"{functions}.{name}.out"]
        done = subprocess.run(["/usr/bin/time", "-f", "%M", *map(str, report)], check=True, capture_output=True)
        return f"{time.perf_counter() - start:.2f} s, {int(done.stderr) / 1024:.0f} MB"

    sizes, formats = [1000, 10_000], ["text", "json", "xml", "folded", "speedscope", "pprof", "trace", "svg", "html"]
    for size in sizes:
        Path(f"{size}.json").write_text(large_profile(size))
    rows = [[name, *(cost(size, name) for size in sizes)] for name in formats]
    pages = [Path(f"{size}.html.out").rename(f"{size}.html").resolve() for size in sizes]
    opened = [json.loads(output("node", ROOT / "tests/readers/browser.mjs", "open", page))["seconds"] for page in pages]
    rows.append(["html, until it is usable in Chromium", *(f"{seconds:.2f} s" for seconds in opened)])
    table(["Report", "1,000 functions, 10,000 paths", "Ten times that"], rows)


def diff() -> None:
    output("gcc", "-O2", "-fno-inline", ROOT / "tests/programs/noisy.c", "-o", "noisy")

    def changes(percent: int) -> list[str]:
        for name, extra in [("old.json", 0), ("new.json", percent)]:
            output(*slowcall("-f", "parse@noisy", "-f", "sort@noisy", "-o", name), "./noisy", extra)
        found = json.loads(output(SLOWCALL, "diff", "old.json", "new.json", "--format", "json"))
        return [change["name"] for change in found["changes"]]

    rows = [
        ["Two runs of one program: no change reported", sum(changes(0) == [] for _ in range(20))],
        ["A planted 30% slowdown: found", sum("parse" in changes(30) for _ in range(20))],
    ]
    table(["`diff`", "Of 20 tries"], rows)
