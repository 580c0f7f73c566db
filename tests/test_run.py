"""`slowcall run` as a command: statuses, signals, names, and its own death."""

import functools
import os
import pty
import re
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import SLOWCALL, wait_until

HANDLE = ["-f", "handle@serve", "--describe", "handle: {arg0:str}"]


def ask(process, line):
    process.stdin.write(line + "\n")
    process.stdin.flush()
    return process.stdout.readline().strip()


def serving(shop, *options):
    process = shop.start(SLOWCALL, "run", *HANDLE, *options, "--", shop.build("serve.c"))
    return process, int(process.stdout.readline())


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -SEGV $$", 139)])
def test_the_status_is_the_programs(shop, script, status):
    outcome = shop.run(["-f", "malloc"], "sh", "-c", script)
    assert outcome.status == outcome.profile["exit_status"] == status


def test_only_its_owner_can_read_the_profile(shop):
    shop.run(["-f", "malloc"], "true")
    assert (shop.folder / "slowcall.json").stat().st_mode & 0o777 == 0o600


def test_the_program_inherits_what_slowcall_did(shop):
    script = "trap '' PIPE CHLD; exec <&-; exec \"$@\" sh -c 'env; grep ^Sig[BI] /proc/self/status; ls /proc/self/fd'"
    bare = shop.execute("bash", "-c", script, "-", "env")
    hooked = shop.execute("bash", "-c", script, "-", SLOWCALL, "run", "-f", "malloc", "--", "env")
    assert hooked.stdout == bare.stdout
    assert "SigIgn" in bare.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_program_and_gives_a_report(shop, number):
    process, _ = serving(shop)
    assert ask(process, "1") == "1"
    process.send_signal(number)
    process.wait()
    outcome = shop.finish(process)
    assert outcome.status == 128 + number
    assert "1 call of 1 function" in outcome.stderr


def serve_after_signal(shop, number):
    """Sends slowcall a signal, and checks that the program and its new children still answer."""
    (shop.folder / "tmp").mkdir()
    env = {"TMPDIR": str(shop.folder / "tmp")}
    process = shop.start(SLOWCALL, "run", *HANDLE, "--", shop.build("serve.c"), env=env)
    process.stdout.readline()
    process.send_signal(number)
    assert [ask(process, line) for line in ["1", "spawn", "spawn"]] == ["1", "0 spawn", "0 spawn"]
    process.send_signal(signal.SIGCONT)
    return shop.finish(process)


class Aftermath(NamedTuple):
    stderr: str
    new_files: list[Path]


@pytest.fixture(scope="module")
def aftermath(new_shop):
    @functools.cache
    def of(number):
        shop = new_shop()
        before = set(Path("/dev/shm").iterdir())
        outcome = serve_after_signal(shop, number)
        # The whole machine shares that folder, so another test's server may come or go meanwhile.
        shared = [path for path in set(Path("/dev/shm").iterdir()) - before if not path.name.startswith("PostgreSQL.")]
        return Aftermath(outcome.stderr, [*shared, *(shop.folder / "tmp").iterdir()])

    return of


def test_a_signalled_slowcall_that_died_leaves_the_program_silent(aftermath):
    assert aftermath(signal.SIGKILL).stderr == ""


def test_a_signalled_slowcall_that_was_stopped_mentions_what_it_missed(aftermath):
    assert "could not reach slowcall" in aftermath(signal.SIGSTOP).stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_signalled_slowcall_leaves_no_file(aftermath, number):
    assert aftermath(number).new_files == []


def test_a_static_child_is_mentioned(shop):
    outcome = shop.run(["-f", "malloc"], "sh", "-c", f"{shop.build('serve.c', '-static')} 0; true")
    assert "not followed" in outcome.stderr
    assert "statically linked" in outcome.stderr


def test_a_shells_background_job_is_mentioned(shop):
    os.mkfifo(shop.folder / "hold")
    outcome = shop.run(["-f", "malloc"], "sh", "-c", "cat hold >/dev/null 2>&1 &")
    (shop.folder / "hold").write_text("")
    assert "outlived" in outcome.stderr


def test_children_that_are_followed_to_their_end_need_no_note(shop):
    serve = shop.build("serve.c")
    profile = shop.run(HANDLE, "sh", "-c", f"{serve} 0; {serve} 0").profile
    assert profile.function("handle")["calls"] == 2
    assert profile["notes"] == []


WAYS_TO_OUTLIVE = ["daemon", "double-fork", "exec-first", "exec-later", "spawn"]


@pytest.mark.parametrize("way", WAYS_TO_OUTLIVE)
def test_a_child_that_runs_on_is_mentioned(shop, way):
    process = shop.start(SLOWCALL, "run", "-f", "finish@outliving", "--", shop.build("outliving.c"), way, "hold")
    process.wait()
    assert "outlived" in shop.finish(process).stderr


@pytest.mark.parametrize("way", WAYS_TO_OUTLIVE)
def test_a_child_that_ends_as_the_report_is_made_is_counted_or_mentioned(shop, way):
    program = shop.build("outliving.c")
    counted = 0
    for microseconds in [0, 1000, 3000, 10_000, 30_000, 100_000, 105_000]:
        outcome = shop.run(["-f", "finish@outliving"], program, way, microseconds)
        calls = outcome.profile.function("finish")["calls"]
        assert calls == 1 or "outlived" in outcome.stderr, microseconds
        counted += calls
    assert counted > 0


def test_periodic_saves_and_expiry(shop):
    process, _ = serving(shop, "--every", "50ms", "--window", "1s", "--keep", "1")

    def worst():
        profile = shop.load("slowcall.json")
        return profile and profile["functions"] and profile.descriptions("handle")

    ask(process, "300")
    wait_until(lambda: worst() == ['"300"'])
    wait_until(lambda: worst() == [])
    wait_until(lambda: ask(process, "1") and worst() == ['"1"'])
    assert shop.finish(process).profile.function("handle")["max"] >= 300e6


def test_the_warm_up_is_left_out(shop):
    process, _ = serving(shop, "--after", "3s", "--every", "50ms", "--keep", "1000")

    def has_recorded_a_call():
        ask(process, "20")
        profile = shop.load("slowcall.json")
        return profile and any(function["calls"] for function in profile["functions"])

    ask(process, "0")
    wait_until(has_recorded_a_call)
    ask(process, "1")
    assert set(shop.finish(process).profile.descriptions("handle")) == {'"20"', '"1"'}


@pytest.mark.parametrize("way", ["debuglink", "debuginfod", "exported", "address"])
def test_names_in_a_stripped_program(shop, way):
    program = shop.build("serve.c", "-g", "-Wl,--build-id=0xabcdef0123456789", *["-rdynamic"] * (way == "exported"))
    symbols = shop.execute("nm", program).stdout
    address = hex(int(next(line for line in symbols.splitlines() if line.endswith(" handle")).split()[0], 16))
    debug = shop.folder / ("serve.debug" if way == "debuglink" else "cache/abcdef0123456789/debuginfo")
    debug.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug], check=True)
    subprocess.run(
        ["objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * (way == "debuglink"), program], check=True
    )
    env = {"DEBUGINFOD_CACHE_PATH": str(shop.folder / "cache")} if way == "debuginfod" else {}
    name = address if way == "address" else "handle"
    worst = shop.run(["-f", f"{name}@serve"], program, "1", env=env).profile.worst(name)
    assert worst["cost"] >= 1e6
    assert worst["description"] == ('handle(line="1") = 1000' if way.startswith("debug") else "")


def test_a_program_started_through_the_loader(shop):
    outcome = shop.run(HANDLE, "/lib64/ld-linux-x86-64.so.2", shop.build("serve.c"), "1")
    assert outcome.profile.descriptions("handle") == ['"1"']


@pytest.fixture(scope="module")
def on_terminal(new_shop):
    """Gives what a terminal is sent for the report of a call whose argument holds control characters."""
    shop = new_shop()
    shop.run(HANDLE, shop.build("serve.c"), "\x1b[2J\x07\u202e")

    def report(**env):
        primary, secondary = pty.openpty()
        shop.slowcall("report", stdout=secondary, env={"TERM": "xterm", "NO_COLOR": "", **env})
        sent = os.read(primary, 1 << 16).decode()
        os.close(primary)
        os.close(secondary)
        return sent

    return report


def test_a_terminal_gets_colour(on_terminal):
    assert "\x1b[" in on_terminal()


def test_an_arguments_control_characters_never_reach_the_terminal(on_terminal):
    sent = on_terminal()
    assert "[2J" in sent
    assert "\x1b[2J" not in sent


def test_no_color_leaves_no_control_character(on_terminal):
    sent = on_terminal(NO_COLOR="1")
    assert "[2J" in sent
    assert not set("\x1b\x07\u202e") & set(sent)


@pytest.fixture(scope="module")
def listed(new_shop):
    shop = new_shop()
    rows = shop.slowcall("list", "-f", "handle", "-f", "dlsym", "-f", "strlen", shop.build("serve.c")).stdout
    return {row.split()[0]: row for row in rows.splitlines()}


def test_list_gives_a_plain_function_only_its_module(listed):
    assert listed["handle"].split() == ["handle", "serve"]


def test_list_says_what_cannot_be_hooked(listed):
    assert "can't be hooked" in listed["dlsym"]


def test_list_says_what_is_chosen_at_load_time(listed):
    assert "IFUNC" in listed["strlen"]


def test_list_reads_a_running_process(shop):
    pid = shop.start(shop.build("serve.c")).stdout.readline().strip()
    assert shop.slowcall("list", "-f", "handle@serve", "--pid", pid).stdout.split() == ["handle", "serve"]


@pytest.fixture(scope="module")
def table(new_shop):
    """Gives the names in a report's table of functions."""
    shop = new_shop()
    shop.run([*HANDLE, "-f", "strcspn", "-f", "fgets"], shop.build("serve.c"), input="200\n0\n")

    def names(*options):
        parts = shop.slowcall("report", *options).stdout.split("\n\n")
        lines = next(part for part in parts if part.startswith("  function")).splitlines()[1:]
        return [line.split()[0] for line in lines if line.split()[0] in ["handle", "strcspn", "fgets"]]

    return names


def test_report_starts_with_the_slowest_function(table):
    assert table()[0] == "handle"


def test_report_sorts_by_calls(table):
    assert table("--sort", "calls")[0] == "fgets"


def test_report_filters_by_pattern(table):
    assert table("-f", "str*") == ["strcspn"]


def test_report_keeps_only_the_top(table):
    assert table("--top", "1") == ["handle"]


@pytest.mark.parametrize("arguments", [["report", "--format", "json"], ["--help"]])
def test_a_reader_that_has_left_is_no_error(shop, arguments):
    shop.run(HANDLE, shop.build("serve.c"), "0")
    reading, writing = os.pipe()
    os.close(reading)
    outcome = shop.slowcall(*arguments, stdout=writing)
    os.close(writing)
    assert (outcome.status, outcome.stderr) == (0, "")


@pytest.mark.needs("strace")
def test_a_debug_file_that_is_slow_to_open_loses_no_hook(shop):
    libc = shop.execute("cc", "-print-file-name=libc.so.6").stdout.strip()
    build_id = re.search(r"Build ID: (\w\w)(\w+)", shop.execute("readelf", "--notes", libc).stdout)
    debug_file = f"/usr/lib/debug/.build-id/{build_id[1]}/{build_id[2]}.debug"
    delayed = ["strace", "-f", "-o", "trace", "-P", debug_file, "-e", "inject=openat:delay_enter=2s:when=1"]
    outcome = shop.execute(*delayed, SLOWCALL, "run", "-f", "handle", "--", shop.build("napper.c"))
    assert "DELAYED" in (shop.folder / "trace").read_text()
    assert outcome.profile.function("handle")["calls"] == 300
