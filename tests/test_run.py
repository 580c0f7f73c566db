"""`slowcall run` as a command: statuses, signals, names, and its own death."""

import os
import pty
import signal
import subprocess
from pathlib import Path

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
    assert (shop.folder / "slowcall.json").stat().st_mode & 0o777 == 0o600


def test_the_program_inherits_what_slowcall_did(shop):
    script = "trap '' PIPE CHLD; exec <&-; exec \"$@\" sh -c 'env; grep ^Sig[BI] /proc/self/status; ls /proc/self/fd'"
    bare = shop.execute("bash", "-c", script, "-", "env")
    hooked = shop.execute("bash", "-c", script, "-", SLOWCALL, "run", "-f", "malloc", "--", "env")
    assert hooked.stdout == bare.stdout and "SigIgn" in bare.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_program_and_gives_a_report(shop, number):
    process, _ = serving(shop)
    assert ask(process, "1") == "1"
    process.send_signal(number)
    process.wait()
    outcome = shop.finish(process)
    assert outcome.status == 128 + number and "1 call of 1 function" in outcome.stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_program_and_its_children_outlive_slowcall(shop, number):
    before = set(Path("/dev/shm").iterdir())
    (shop.folder / "tmp").mkdir()
    process = shop.start(
        SLOWCALL, "run", *HANDLE, "--", shop.build("serve.c"), env={"TMPDIR": str(shop.folder / "tmp")}
    )
    process.stdout.readline()
    process.send_signal(number)
    assert [ask(process, line) for line in ["1", "spawn", "spawn"]] == ["1", "0 spawn", "0 spawn"]
    process.send_signal(signal.SIGCONT)
    outcome = shop.finish(process)
    if number == signal.SIGKILL:
        assert outcome.stderr == ""
    else:
        assert "could not reach slowcall" in outcome.stderr
    # The whole machine shares that folder, so another test's server may come or go meanwhile.
    left = {path for path in set(Path("/dev/shm").iterdir()) - before if not path.name.startswith("PostgreSQL.")}
    assert not left and not list((shop.folder / "tmp").iterdir())


def test_children_that_are_lost_are_mentioned(shop):
    static, serve = shop.build("serve.c", "-static", output="static"), shop.build("serve.c")
    os.mkfifo(shop.folder / "hold")
    outcome = shop.run(HANDLE, "sh", "-c", f"{static} 0; {serve} 0; cat hold >/dev/null 2>&1 &")
    (shop.folder / "hold").write_text("")
    assert "not followed" in outcome.stderr and "statically linked" in outcome.stderr
    assert "outlived" in outcome.stderr
    complete = shop.run(HANDLE, "sh", "-c", f"{serve} 0; {serve} 0").profile
    assert (complete.function("handle")["calls"], complete["notes"]) == (2, [])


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


def test_control_bytes_never_reach_the_terminal_and_colour_obeys_no_color(shop):
    shop.run(HANDLE, shop.build("serve.c"), "\x1b[2J\x07\u202e")

    def on_terminal(**env):
        primary, secondary = pty.openpty()
        shop.slowcall("report", stdout=secondary, env={"TERM": "xterm", "NO_COLOR": "", **env})
        return os.read(primary, 1 << 16).decode()

    assert "\x1b[" in on_terminal() and "\x1b[2J" not in on_terminal()
    plain = on_terminal(NO_COLOR="1")
    assert "[2J" in plain
    assert not set("\x1b\x07\u202e") & set(plain)


def test_list_says_what_can_be_hooked(shop):
    program = shop.build("serve.c")
    rows = shop.slowcall("list", "-f", "handle", "-f", "dlsym", "-f", "strlen", program).stdout.splitlines()
    remarks = {row.split()[0]: row for row in rows}
    assert remarks["handle"].split() == ["handle", "serve"]
    assert "can't be hooked" in remarks["dlsym"] and "IFUNC" in remarks["strlen"]
    process = shop.start(program)
    by_pid = shop.slowcall("list", "-f", "handle@serve", "--pid", process.stdout.readline().strip())
    assert by_pid.stdout.split() == ["handle", "serve"]


def test_report_sorts_and_filters(shop):
    shop.run([*HANDLE, "-f", "strcspn", "-f", "fgets"], shop.build("serve.c"), input="200\n0\n")

    def table(*options):
        lines = shop.slowcall("report", *options).stdout.split("\n\n")[1].splitlines()[1:]
        return [line.split()[0] for line in lines if line.split()[0] in ["handle", "strcspn", "fgets"]]

    assert table()[0] == "handle" and table("--sort", "calls")[0] == "fgets"
    assert table("-f", "str*") == ["strcspn"] and table("--top", "1") == ["handle"]


@pytest.mark.parametrize("arguments", [["report", "--format", "json"], ["--help"]])
def test_a_reader_that_has_left_is_no_error(shop, arguments):
    shop.run(HANDLE, shop.build("serve.c"), "0")
    reading, writing = os.pipe()
    os.close(reading)
    outcome = shop.slowcall(*arguments, stdout=writing)
    os.close(writing)
    assert (outcome.status, outcome.stderr) == (0, "")
