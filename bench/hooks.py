"""What a hook costs and how true it is, beside Frida and uftrace."""

import queue
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial

import frida
from common import ROOT, TARGET_DIR, output, profile, saved, slowcall, table

FIND = "const find = name => Process.mainModule.getExportByName(name);"
FRIDA_PROFILER = "globalThis.profiler = new Profiler(); profiler.instrument(find('work'), new WallClockSampler());"
FRIDA_LISTENER = """globalThis.empty = new CModule('void onEnter(void *c) {} void onLeave(void *c) {}');
    Interceptor.attach(find('work'), empty);"""
UFTRACE = ["uftrace", "record", "--no-libcall", "--no-event"]


def under_frida(script: str, *command: object, **env: str) -> str:
    device = frida.get_local_device()
    printed: queue.Queue[bytes] = queue.Queue()

    def on_output(source: int, stream: int, data: bytes) -> None:
        if source == pid and stream == 1:
            printed.put(data)

    pid = device.spawn([str(word) for word in command], stdio="pipe", env=env)
    device.on("output", on_output)
    device.attach(pid).create_script(FIND + script).load()
    device.resume(pid)
    text = b"".join(iter(partial(printed.get, timeout=600), b""))
    device.off("output", on_output)
    return text.decode()


def best(run: Callable[..., str], *arguments: object, tries: int = 3) -> list[float]:
    """The least ns per call, ns per floor and kB over some runs of `target`."""
    runs = [[float(word) for word in run("./target", *arguments).split()] for _ in range(tries)]
    return [min(column) for column in zip(*runs, strict=True)]


def under(*options: object) -> Callable[..., str]:
    return partial(output, *slowcall(*options))


def frida_listener() -> float:
    """The ns that Frida's Interceptor adds to a call, with empty C callbacks."""
    return best(partial(under_frida, FRIDA_LISTENER), "plain", tries=15)[0] - best(output, "plain")[0]


def calls() -> None:
    work, text = ["-f", "work@target"], "work: {arg1:str}"
    end = ["--end", "job: finish@target {arg0:i64}"]
    span = ["--begin", "job: work@target {arg0:i64}", *end]
    rows: list[tuple[str, Callable[..., str], list[object]]] = [
        ("slowcall", under(*work), ["plain"]),
        ("two threads", under(*work), ["plain", 2]),
        ("nested", under(*work, "-f", "parent"), ["nested"]),
        ("an integer described", under(*work, "--describe", "work: {arg0:i64}"), ["plain"]),
        ("a string on the stack", under(*work, "--describe", text), ["plain"]),
        ("a string on the heap", under(*work, "--describe", text), ["heap"]),
        ("the same, `--describe-after`", under(*work, "--describe-after", text), ["heap"]),
        ("the same, `--by`", under(*work, "--by", text), ["heap"]),
        ("`--by` with four strings", under(*work, "--by", text), ["keys"]),
        ("`--by` where every key is new", under(*work, "--by", "work: {arg0:i64}"), ["plain"]),
        ("1,000 functions in random order", under("-f", "many_*", "-f", "dispatch"), ["many"]),
        ("two hooked calls", under(*work, "-f", "finish@target"), ["pair"]),
        ("a span between them", under(*span), ["pair"]),
        ("the span, an integer described", under(*span, "--describe", "job: {arg0:i64}"), ["pair"]),
        ("the span, a string described", under(*span, "--describe", "job: {arg1:str}"), ["pair"]),
        ("the span, `--describe-after`", under(*span, "--describe-after", "job: {arg0:i64}"), ["pair"]),
        ("a span whose key is a result", under("--begin", "job: work@target {ret:i64}", *end), ["span"]),
        ("uftrace", partial(output, *UFTRACE, "-P", "^work$"), ["plain"]),
        ("Frida's Profiler", partial(under_frida, FRIDA_PROFILER), ["plain"]),
        ("Frida's Interceptor, empty C callbacks", partial(under_frida, FRIDA_LISTENER), ["plain"]),
    ]

    def row(name: str, tries: tuple[list[float], ...]) -> list[str]:
        bare, _, _, hooked, floor, _ = (min(column) for column in zip(*tries, strict=True))
        return [name, f"{hooked - bare:.0f}", f"{(hooked - bare) / floor:.2f}"]

    # The rows take turns, so that a noisy spell spoils one try of each rather than all of one.
    turns = [
        [best(output, *arguments, tries=1) + best(run, *arguments, tries=1) for _, run, arguments in rows]
        for _ in range(15)
    ]
    table(["A hooked call", "Added ns", "Floors"], map(row, (name for name, *_ in rows), zip(*turns, strict=True)))


def start() -> None:
    def milliseconds(run: Callable[..., str]) -> float:
        before = time.time_ns()
        return (float(run("./target", "start")) - before) / 1e6

    output("gcc", "-shared", "-xc", "/dev/null", "-Wl,--no-as-needed", "-lsqlite3", "-o", "uses-sqlite.so")
    runs: dict[str, Callable[..., str]] = {
        "Bare": output,
        "slowcall, three functions": under("-f", "work@target", "-f", "parent", "-f", "steps"),
        "slowcall, all of libsqlite3": partial(under("-f", "*@libsqlite3"), LD_PRELOAD="./uses-sqlite.so"),
        "uftrace, three functions": partial(output, *UFTRACE, "-P", "^(work|parent|steps)$"),
        "Frida, one function": partial(under_frida, FRIDA_PROFILER),
    }
    turns = [{name: milliseconds(run) for name, run in runs.items()} for _ in range(20)]
    least = {name: min(turn[name] for turn in turns) for name in runs}
    peer = least["uftrace, three functions"]
    table(
        ["Time to `main`", "ms", "Of uftrace's"],
        ([name, f"{ms:.1f}", f"{ms / peer:.2f}"] for name, ms in least.items()),
    )


def large() -> None:
    """The program is slowcall itself, unoptimised and with full debug information."""
    build = ["cargo", "build", "--locked", "--manifest-path", ROOT / "Cargo.toml", "--bin", "slowcall"]
    output(*build, "--target-dir", TARGET_DIR / "large", CARGO_PROFILE_DEV_DEBUG="full")
    program = TARGET_DIR / "large/debug/slowcall"
    names = [
        "slowcall::main",
        "clap_builder::builder::command::Command::_do_parse",
        "clap_builder::error::Error::print",
    ]

    def milliseconds(*prefix: object) -> float:
        words, start = [str(word) for word in [*prefix, program, "--version"]], time.perf_counter()
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout and process.stdout.readline().startswith(b"slowcall")
            return (time.perf_counter() - start) * 1000

    runs = {"Bare": [], "slowcall, three functions": slowcall(*(f"-f{name}" for name in names))}
    rows = [[name, f"{min(milliseconds(*prefix) for _ in range(5)):.0f}"] for name, prefix in runs.items()]
    assert sum(entry["calls"] for entry in profile()["functions"]) >= len(names)
    table([f"Time to the first output of a {program.stat().st_size / 1e6:.0f} MB program", "ms"], rows)


def memory() -> None:
    ten, bare = under("-f", "work@target", "-f", "many_00[0-8]"), best(output, "plain")[2]
    rows = (
        [f"{count:,}", f"{(best(ten, 'plain', 1, count, tries=1)[2] - bare) / 1024:.1f}"] for count in [10**6, 10**9]
    )
    table(["Calls, with ten hooks", "Added RSS, MB"], rows)


def explanations() -> None:
    def row(name: str, mode: str) -> list[str]:
        [bare], [hooked] = (best(run, mode, tries=9) for run in [output, under("-f", "wait_for@target")])
        return [name, f"{100 * (hooked - bare):.1f}%"]

    rows = [row("is called every 300,000 ticks", "rare"), row("gets slower on every call", "slower")]
    table(["A function that", "Thread's time in hooks and explanations"], rows)


def accuracy() -> None:
    """The truth comes from an unhooked copy of the function in the same run."""

    def errors(nanoseconds: int) -> Iterator[str]:
        steps = round(nanoseconds / best(output, "known", 10_000, 500)[0] * 10_000)
        count = min(100_000, max(20, 10**7 // nanoseconds))
        median, mean = best(under("-f", "steps", "-f", "ten_steps"), "known", steps, count, tries=1)
        yield f"{median:,.0f} ns"
        yield f"{100 * (saved('steps')['p50'] / median - 1):+.0f}%"
        own_time, cost = saved("ten_steps")["self"] / count / 10, profile()["overhead"]["hook"]
        corrected = own_time - (cost["total_ps"] - cost["inside_ps"]) / 1000
        yield from (f"{100 * (figure / mean - 1):+.0f}%" for figure in [own_time, corrected])
        _, mean = best(partial(output, *UFTRACE, "-P", "^(ten_)?steps$"), "known", steps, count, tries=1)
        report = re.findall(r"([\d.]+) +(\w+) +\d+ +(\w*steps)", output("uftrace", "report", "-f", "self,call"))
        own = {name: float(value) * {"us": 1e3, "ms": 1e6, "s": 1e9}[unit] for value, unit, name in report}
        yield from (f"{100 * (own[name] / count / 10 / mean - 1):+.0f}%" for name in ["steps", "ten_steps"])

    headings = ["True time", "slowcall: median", "parent's self", "corrected", "uftrace: mean", "parent's self"]
    table(headings, (list(errors(nanoseconds)) for nanoseconds in [100, 10_000, 1_000_000]))
