"""What `-f py:` costs on each version of Python, beside its peers."""

import json
import os
from pathlib import Path

from common import ROOT, output, slowcall, table

PYTHONS = Path(os.environ.get("SLOWCALL_PYTHONS", ROOT / "target/pythons"))
WORK = ROOT / "bench/python_work.py"
PEERS = ["viztracer==1.1.1", "py-spy==0.4.4"]
ROUNDS = 11


def costs() -> None:
    rows = []
    for version in ["3.11", "3.12", "3.13", "3.14"]:
        python = PYTHONS / version / "bin/python"
        peers = Path(f"peers-{version}").resolve()
        output(python, "-m", "pip", "install", "--quiet", "--target", peers, *PEERS)
        commands: dict[str, list[object]] = {
            "bare": [python],
            "slowcall": [*slowcall("-f", "py:chosen"), python],
            "cProfile": [python, "-m", "cProfile", "-o", "cprofile.out"],
            "viztracer": [python, "-m", "viztracer", "--quiet", "--tracer_entries", 1000, "-o", "viztracer.json"],
            "py-spy": [peers / "bin/py-spy", "record", "-o", "py-spy.svg", "--", python],
        }
        # Taking turns spreads the machine's noise over all of them.
        rounds = [{name: measure(command, peers) for name, command in commands.items()} for _ in range(ROUNDS)]
        best = {name: {work: min(run[name][work] for run in rounds) for work in rounds[0][name]} for name in commands}
        bare = best.pop("bare")
        for name, times in best.items():
            shares = (f"{100 * (times[work] / bare[work] - 1):.1f}%" for work in ("rest", "raises"))
            rows.append([f"{version}, {name}", f"{(times['calls'] - bare['calls']) / 1000:.0f}", *shares])
    table(["Python", "A chosen call, added ns", "Other code", "Code that only raises"], rows)


def measure(command: list[object], peers: Path) -> dict[str, int]:
    printed = output(*command, WORK, PYTHONPATH=str(peers), PYTHONHASHSEED="0")
    return dict(json.loads(next(line for line in printed.splitlines() if line.startswith("{"))))
