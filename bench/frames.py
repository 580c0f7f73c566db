"""The library, from Rust and from Python."""

import cProfile
import timeit

import hooks
import slowcall
from common import ROOT, TARGET_DIR, output, table


def library() -> None:
    command = ["cargo", "run", "--quiet", "--release", "--manifest-path", ROOT / "bench/library/Cargo.toml"]
    settings = {"CARGO_TARGET_DIR": str(TARGET_DIR / "bench"), "HOTPATH_METRICS_SERVER_OFF": "1"}
    print(output(*command, "--", hooks.frida_listener(), stdin=None, **settings), end="")


class Empty:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        pass


def plain(n: int) -> int:
    return n


def python() -> None:
    names = {"empty": Empty(), "frame": slowcall.frame("block"), "plain": plain, "decorated": slowcall.profile(plain)}

    def nanoseconds(statement: str) -> float:
        return min(timeit.repeat(statement, globals=names, number=200_000, repeat=9)) / 200_000 * 1e9

    nothing, call = nanoseconds("pass"), nanoseconds("plain(1)")
    with cProfile.Profile():
        profiled = nanoseconds("plain(1)")
    rows = {
        "`with` a reused frame": nanoseconds("with frame: pass") - nothing,
        "`with` an empty manager written in Python": nanoseconds("with empty: pass") - nothing,
        "The decorator": nanoseconds("decorated(1)") - call,
        "cProfile, per call": profiled - call,
    }
    table(["Python", "Added ns"], ([name, f"{cost:.0f}"] for name, cost in rows.items()))
