"""The agent's machine code, and its hand-written path against the plain one."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import SLOWCALL

PLAIN = {"SLOWCALL_CLOCK": "monotonic"}  # The hand-written path needs the CPU's counter.
CLOCK_SOURCE = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
needs_counter = pytest.mark.skipif(
    not CLOCK_SOURCE.exists() or CLOCK_SOURCE.read_text().strip() != "tsc",
    reason="the hand-written path runs only where the kernel keeps time with the CPU's counter",
)


@pytest.fixture
def agent(shop):
    copy = 'cp "$(find /proc/$PPID/fd -lname "*slowcall-agent*")" agent.so'
    assert shop.run(["-f", "malloc"], "sh", "-c", copy).status == 0
    return shop.folder / "agent.so"


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_it_uses_no_wide_register_and_cannot_panic(agent):
    code = output("objdump", "-d", "-C", "-M", "intel", "--no-show-raw-insn", agent)
    assert "rdtsc" in code and "on_entry" in code
    wide = [part for part in code.split("\n\n") if re.search(r"\b[yz]mm\d|vzeroupper|\bst\(\d\)", part)]
    assert ["call_preserving" in part.splitlines()[0] for part in wide] == [True], "only the code that saves them"
    assert not re.search(r"panic|rust_begin_unwind", code)


def test_it_needs_from_libc_only_what_its_constructor_calls(agent):
    imports = {line.split()[-1].split("@")[0] for line in output("nm", "-D", "--undefined-only", agent).splitlines()}
    assert imports == {"__errno_location", "getauxval", "__libc_stack_end", "_r_debug"}
    assert SLOWCALL.read_bytes().count(agent.read_bytes()) == 1


@needs_counter
@pytest.mark.parametrize("seed", range(4))
def test_both_paths_record_the_same_calls(shop, seed):
    program = shop.build("random_calls.c")
    options = ["-f", "f[0-5]@random_calls", "--describe", "f[0-2]: {arg0:i64} {arg1:str}", "--max-string", "24"]

    def run(env):
        """Also gives the shares of the entries and of the returns that took the hand-written path."""
        outcome = shop.run_unchanged(options, program, seed, env=env)
        return outcome, [float(share) for share in (shop.folder / "untouched").read_text().split()]

    fast, fast_shares = run({"SLOWCALL_CLOCK": ""})
    plain, plain_shares = run(PLAIN)
    assert min(fast_shares) > 0.25
    assert plain_shares == [0, 0]

    def counts(profile):
        return [
            (f["calls"], f["unwound"], f["untimed"], sum(row[2] for row in f["histogram"]))
            for f in profile["functions"]
        ]

    assert fast.profile.paths() == plain.profile.paths()
    assert counts(fast.profile) == counts(plain.profile)
    assert [calls for calls, *_ in counts(fast.profile)] == [int(line) for line in fast.stdout.split()]
    for profile in [fast.profile, plain.profile]:
        assert all(calls == untimed + timed for calls, _, untimed, timed in counts(profile))
        roots = sum(row["total"] for row in profile["paths"] if len(row["path"]) == 1)
        assert abs(sum(row["self"] for row in profile["paths"]) - roots) <= len(profile["paths"])


@pytest.mark.parametrize("env", [pytest.param({}, marks=needs_counter), PLAIN], ids=["fast", "plain"])
def test_texts_are_copied_whole_or_marked_as_cut(shop, env):
    options = ["-f", "take", "-f", "give", "--keep", "1000", "--max-string", "33"]
    options += ["--describe", "take: {arg0:i64} {arg1:str}", "--describe", "give: {arg1:str}"]
    profile = shop.run(options, shop.build("texts.c"), env=env).profile

    def expected(id):
        length = id // 2 % 41
        return f'{id} "{chr(97 + id % 26) * min(length, 33)}"' + "..." * (length > 33)

    assert profile.descriptions("take") == sorted(map(expected, range(800)))
    assert all(call["context"] == ['"label"'] for call in profile.function("take")["worst"])
