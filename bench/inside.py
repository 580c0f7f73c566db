"""What looking inside late calls costs, how much of them it sees, and what `perf` makes of the same programs."""

import json
import os
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from common import ROOT, SLOWCALL, output, saved, slowcall, table

OFF = ["-f", "handle", "--inside", "off"]
ON = ["-f", "handle"]
MYSTERIES = ROOT / "tests/mysteries"
COMPILERS = {".c": ["gcc", "-O2"], ".cpp": ["g++", "-O2"], ".rs": ["rustc", "-O", "--edition=2021"]}
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []


def costs() -> None:
    output("gcc", "-O2", "-g", "-pthread", ROOT / "bench/late.c", "-o", "late")
    steps = output("./late", "calibrate").strip()
    supervisor(steps)
    sleeps(steps)
    late_calls(steps)


def cpu_seconds(pid: int) -> float:
    """That of all of a process's threads, even those that have ended."""
    process_clock = (~pid << 3) | 2
    return time.clock_gettime(process_clock)


def watch(mode: str, steps: str) -> list[str]:
    """slowcall's own share of a CPU, memory and descriptors, over ten seconds."""
    command = [str(word) for word in [*slowcall(*ON), "./late", mode, steps]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        time.sleep(2)
        began, used = time.monotonic(), cpu_seconds(process.pid)
        descriptors = 0
        while time.monotonic() < began + 10:
            descriptors = max(descriptors, len(os.listdir(f"/proc/{process.pid}/fd")))
            time.sleep(0.05)
        share = (cpu_seconds(process.pid) - used) / (time.monotonic() - began)
        peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
    return [f"{share:.2%}", f"{int(peak) / 1000:.0f}", str(descriptors)]


def supervisor(steps: str) -> None:
    modes = {
        "idle": "is idle",
        "fast": "is busy with fast calls",
        "mixed": "has a late call of 10 ms among each 20,000",
        "crowd": "has 1,000 threads, all in late calls",
    }
    rows = ([name, *watch(mode, steps)] for mode, name in modes.items())
    table(["slowcall beside a program that", "Share of a CPU", "Peak RSS, MB", "Descriptors"], rows)


def least(mode: str, steps: str, tries: int) -> tuple[float, float]:
    """The program's own figure without the watcher and with it. The last profile is one with it."""
    runs = [
        [float(output(*slowcall(*options), "./late", mode, steps)) for options in [OFF, [*ON, "--keep", "40"]]]
        for _ in range(tries)
    ]
    return min(off for off, _ in runs), min(on for _, on in runs)


def sleeps(steps: str) -> None:
    def row(mode: str) -> list[str]:
        off, on = least(mode, steps, tries=9)
        return [mode, f"{off:,.0f}", f"{on - off:+.0f}"]

    table(["A sleep and a wake on a", "ns with `--inside off`", "Added ns"], map(row, ["pipe", "semaphore", "condvar"]))


def late_calls(steps: str) -> None:
    def row(mode: str) -> list[str]:
        off, on = least(mode, steps, tries=3)
        calls = saved("handle")["worst"]
        seen = [1 - call["inside"]["unseen"] / call["cost"] if "inside" in call else 0 for call in calls]
        return [mode, f"{on / off - 1:+.1%}", f"{statistics.median(seen):.0%}"]

    table(["A late call of 10 ms that is", "Slowdown", "Covered"], map(row, ["running", "blocked"]))


def marked_lines(mystery: Path) -> list[str]:
    lines = enumerate(mystery.read_text().splitlines(), 1)
    return [f"{mystery.name}:{number}" for number, line in lines if re.search("// (CAUSE|HOLDER)$", line)]


def is_solved(mystery: Path) -> bool:
    output(*AS_NOBODY, "./slowcall", "run", "-f", "handle", "--", "./program")
    calls = [
        call for function in json.loads(Path("slowcall.json").read_text())["functions"] for call in function["worst"]
    ]
    reasons = [call["why"] for call in sorted(calls, key=lambda call: -call["cost"])[:3]]
    return any(all(re.search(rf"{line}\b", why) for line in marked_lines(mystery)) for why in reasons)


def hottest_for_perf() -> list[str]:
    """The two functions with the most samples."""
    output("perf", "record", "--quiet", "--event", "cpu-clock", "--output", "perf.data", "--", "./program")
    report = output("perf", "report", "--input", "perf.data", "--quiet", "--stdio", "--sort", "symbol")
    rows = re.findall(r"([\d.]+)%\s+\[.\] (\S+(?: \S+)*)", report)[:2]
    return [f"`{re.sub('<.*', '', name) or name}` {float(share):.0f}%" for share, name in rows]


def mysteries() -> None:
    def row(mystery: Path) -> list[object]:
        output(*COMPILERS[mystery.suffix], "-g", mystery, "-o", "program")
        return [mystery.stem, sum(is_solved(mystery) for _ in range(20)), *hottest_for_perf()]

    Path().chmod(0o777)
    Path("slowcall.json").unlink(missing_ok=True)
    shutil.copy(SLOWCALL, "slowcall")
    rows = map(row, sorted(filter(marked_lines, MYSTERIES.iterdir())))
    table(["Mystery", "Lines named, of 20 runs", "First in `perf report`", "Second"], rows)
