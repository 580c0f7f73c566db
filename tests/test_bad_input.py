"""Each mistake gets one message with its cause and the way out, and the program does not start."""

import os
import pty
import select
import sys
import termios
import time

import pytest
from harness import SLOWCALL, require_root

MARK = ["touch", "started"]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["-f", "f", "--describe", "f: id={arg0:i65}"], 2, ["column 13", "^", "i64"]),
        (["-f", "f", "--describe", "{arg0:i64}"], 2, ["PATTERN: TEMPLATE"]),
        (["-f", "f[1"], 2, ["never closed"]),
        (["-f", "f", "--keep", "0"], 2, ["from 1 to 1000"]),
        (["-f", "f", "--memory", "9T"], 2, ["64M"]),
        (["-f", "f", "--after", "5"], 2, ["unit"]),
        (["-f", "f", "--sampler", "f: wal"], 2, ["wall", "calls:PATTERN"]),
        (["-f", "f", "--sampler", "cpu", "--no-syscalls"], 2, ["system calls"]),
        (["--preset", "mysql"], 2, ["sqlite, redis, postgres"]),
        (["--config", "missing.toml"], 2, ["missing.toml"]),
        (["-f", "f", "-o", "/no/such/folder/out.json"], 125, ["/no/such/folder"]),
        (["-f", "f", "-o", "."], 125, ["directory"]),
    ],
)
def test_bad_options(shop, options, status, words):
    outcome = shop.run(options, *MARK)
    assert outcome.status == status, outcome.stderr
    for word in words:
        assert word in outcome.stderr
    assert not (shop.folder / "started").exists()


def test_a_config_file_as_people_save_it(shop):
    shop.write("c.toml", '\ufefffunctions = ["handle"]\r\ndescribe = ["handle: {arg0:str}"]\r\nkeep = 1\r\n')
    assert shop.run(["--config", "c.toml"], shop.build("serve.c"), "1").profile.descriptions("handle") == ['"1"']


def test_an_unknown_key_in_a_config_file_gets_its_line_and_the_known_keys(shop):
    shop.write("c.toml", 'functions = ["handle"]\nkepe = 1\n')
    outcome = shop.run(["--config", "c.toml"], *MARK)
    assert outcome.status == 2
    assert "line 2" in outcome.stderr
    assert "keep" in outcome.stderr


@pytest.mark.parametrize("text", ["", " \r\n", "# functions = []\n", "\ufeff", "\ufeff# Nothing yet.\r\n"])
def test_an_empty_config_file_is_refused(shop, text):
    outcome = shop.run(["--config", shop.write("c.toml", text)], *MARK)
    assert outcome.status == 2
    assert "c.toml is empty" in outcome.stderr
    assert not (shop.folder / "started").exists()


def test_an_empty_config_file_beside_a_chosen_function_is_only_mentioned(shop):
    outcome = shop.run(["--config", shop.write("c.toml", ""), "-f", "malloc"], "sh", "-c", "echo started >&2")
    assert outcome.status == 0
    assert outcome.stderr.index("c.toml is empty") < outcome.stderr.index("started")


def read_until(descriptor, text):
    """Gives what has come when `text` has, when the writer has gone, or after half a minute."""
    seen = b""
    deadline = time.monotonic() + 30
    while text.encode() not in seen and time.monotonic() < deadline:
        if select.select([descriptor], [], [], 1)[0]:
            if not (more := os.read(descriptor, 4096)):
                break
            seen += more
    return seen.decode(errors="replace")


def next_message(process):
    assert select.select([process.stderr], [], [], 30)[0], "slowcall said nothing"
    return process.stderr.readline()


@pytest.mark.parametrize(
    ("options", "status"),
    [(["-f", "handel"], 125), (["-f", "handle", "-f", "handel"], 0), (["-f", "handle", "--idle", "handel"], 0)],
)
def test_a_name_that_matches_nothing_is_warned_of_while_the_program_runs(shop, options, status):
    process = shop.start(SLOWCALL, "run", *options, "--", shop.build("serve.c"))
    assert "warning: No function matches `handel`. Did you mean handle" in next_message(process)
    assert shop.finish(process).status == status


def attach_to_server(shop, *options):
    server = shop.start(shop.build("serve.c"))
    return shop.start(SLOWCALL, "attach", *options, server.stdout.readline().strip())


@pytest.mark.parametrize("option", ["-f", "--idle"])
def test_a_name_that_matches_nothing_is_warned_of_while_attached(shop, option):
    attached = attach_to_server(shop, "-f", "handle", option, "handel")
    assert "warning: No function matches `handel`. Did you mean handle" in read_until(
        attached.stderr.fileno(), "loaded later"
    )
    assert attached.poll() is None


def test_attach_ends_at_once_if_no_name_matches(shop):
    outcome = shop.finish(attach_to_server(shop, "-f", "handel"))
    assert outcome.status == 125
    assert "Did you mean handle" in outcome.stderr


def test_a_name_that_matches_gets_no_warning_while_attached(shop):
    outcome = shop.finish(attach_to_server(shop, "-f", "handle", "--for", "100ms"))
    assert outcome.status == 0
    assert "warning" not in outcome.stderr


def test_top_shows_the_warning_for_a_name_that_matches_nothing(shop):
    pid = shop.start(shop.build("serve.c")).stdout.readline().strip()
    primary, secondary = pty.openpty()
    termios.tcsetwinsize(secondary, (24, 120))
    shop.start(SLOWCALL, "top", "-f", "handle", "-f", "handel", pid, stdin=secondary, stdout=secondary)
    assert "`handel`" in read_until(primary, "`handel`")
    os.close(primary)
    os.close(secondary)


def test_a_library_can_bring_a_name_after_the_warning(shop):
    shop.build(shop.write("plugin.c", "int arrive(int n) { return n * n + 1000; }"), "-shared", "-fPIC")
    script = "import ctypes; input(); ctypes.CDLL('./plugin').arrive()"
    process = shop.start(SLOWCALL, "run", "-f", "arrive", "--", sys.executable, "-c", script)
    assert "loaded later may still bring it" in next_message(process)
    outcome = shop.finish(process, "\n")
    assert (outcome.status, outcome.profile.function("arrive")["calls"], outcome.profile["notes"]) == (0, 1, [])


def test_a_name_that_matches_gets_no_warning(shop):
    assert "warning" not in shop.run(["-f", "handle"], shop.build("serve.c"), "600").stderr


@pytest.fixture(scope="module")
def misspelt(new_shop):
    shop = new_shop()
    return shop.run(["-f", "handel"], shop.build("serve.c"), input="0\n")


def test_a_run_that_hooks_nothing_fails_with_near_names(misspelt):
    assert misspelt.status == 125
    assert "Did you mean handle" in misspelt.stderr


def test_a_run_that_hooks_nothing_lets_the_program_finish(misspelt):
    assert misspelt.stdout.endswith("0\n")


def test_a_run_that_hooks_nothing_saves_no_profile(misspelt):
    assert misspelt.profile is None


def truncated(shop):
    program = shop.build("serve.c")
    os.truncate(program, 3000)
    return program


def setuid(shop):
    require_root("giving a program to another user")
    program = shop.build("serve.c")
    os.chown(program, 65534, -1)
    program.chmod(0o4755)
    return program


def go(shop):
    source = shop.write("main.go", "package main\nfunc main() {}\n")
    assert shop.execute("go", "build", "-o", "main", source, env={"GOCACHE": str(shop.folder / "cache")}).status == 0
    return "./main"


@pytest.mark.parametrize(
    ("make", "status", "cause"),
    [
        (lambda shop: shop.build("serve.c", "-static"), 125, "statically linked"),
        (lambda shop: shop.build("serve.c", "-static-pie"), 125, "statically linked"),
        (lambda shop: shop.build("serve.c", compiler=["musl-gcc"]), 125, "musl"),
        (lambda shop: shop.build("serve.c", "-m32"), 125, "32-bit"),
        (setuid, 125, "setuid"),
        (go, 125, "Go program"),
        (truncated, 125, "truncated"),
        (lambda shop: "no-such-command", 127, "no command"),
        (lambda shop: shop.write("plain", "text"), 126, "chmod +x"),
    ],
)
def test_programs_that_cannot_be_profiled(shop, make, status, cause):
    outcome = shop.run(["-f", "handle"], make(shop))
    assert (outcome.status, outcome.stdout) == (status, "")
    assert cause in outcome.stderr
    assert len(outcome.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: '{"traceEvents": []}', "not a slowcall profile"),
        (lambda text: '{"format": 99}', "format 99"),
    ],
)
def test_profiles_that_cannot_be_read(shop, change, cause):
    shop.run(["-f", "handle"], shop.build("serve.c"), "0")
    outcome = shop.slowcall("report", shop.write("bad.json", change((shop.folder / "slowcall.json").read_text())))
    assert outcome.status == 125, outcome.stderr
    assert cause in outcome.stderr
