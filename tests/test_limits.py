"""Low resource limits and full disks are named, cost no earlier profile, and reach the program as they were."""

import subprocess

import pytest
from harness import RELEASE, SLOWCALL, require_root

HANDLE = ["-f", "handle@serve"]
EARLIER = '{"earlier": true}'
SAVING = [
    ["report", "slowcall.json", "--format", "html", "-o"],
    ["merge", "slowcall.json", "slowcall.json", "-o"],
]
PRINTING = [
    ["report"],
    ["diff", "slowcall.json", "slowcall.json"],
    ["check", "--budget", "handle: calls <= 1"],
    ["list", "-f", "handle", "./serve"],
    ["manual"],
    ["completions", "bash"],
    ["--help"],
]


def after(setup, *command):
    return ["bash", "-c", f'{setup}; exec "$@"', "-", *command]


def first_word(command):
    return command[0]


@pytest.fixture
def serve(shop):
    return shop.build("serve.c")


@pytest.fixture
def profiled(shop, serve):
    assert shop.run(HANDLE, serve, "0").profile


@pytest.mark.parametrize("setup", [":", "trap '' XFSZ", "ulimit -Sn 40 -Sf 50000", "ulimit -n 40 -f 50000"])
def test_the_program_gets_the_limits_and_signals_of_a_bare_run(shop, setup):
    show = ["grep", "-hE", "^(Max|SigIgn|SigBlk)", "/proc/self/limits", "/proc/self/status"]
    bare = shop.execute(*after(setup, *show))
    hooked = shop.execute(*after(setup, SLOWCALL, "run", "-f", "malloc", "--", *show))
    assert "Max open files" in bare.stdout
    assert (hooked.status, hooked.stdout) == (0, bare.stdout)


def test_the_recording_shrinks_to_the_limit_on_file_size(shop, serve):
    outcome = shop.execute(*after("ulimit -f 50000", SLOWCALL, "run", *HANDLE, "--", serve, "0"))
    assert outcome.profile.function("handle")["calls"] == 1
    assert "`ulimit -f`) lowers --memory to 32M" in outcome.stderr


@pytest.mark.parametrize(
    ("limit", "options"),
    [("-f 0", []), ("-f 100", []), ("-f 50000", ["--memory", "64M"]), ("-n 6", []), ("-n 12", ["--metrics", "0"])],
)
def test_a_limit_that_is_too_low_is_named_before_the_program_starts(shop, limit, options):
    shop.write("slowcall.json", EARLIER)
    outcome = shop.execute(*after(f"ulimit {limit}", SLOWCALL, "run", *HANDLE, *options, "--", "echo", "started"))
    assert (outcome.status, outcome.stdout, outcome.profile) == (125, "", {"earlier": True})
    assert f"ulimit {limit[:2]}" in outcome.stderr


@pytest.mark.parametrize("limit", ["-f 100", "-n 6"])
def test_attach_names_a_limit_that_is_too_low(shop, serve, limit):
    pid = shop.start(serve).stdout.readline().strip()
    outcome = shop.execute(*after(f"ulimit {limit}", SLOWCALL, "attach", *HANDLE, "--for", "10ms", pid))
    assert outcome.status == 125
    assert f"ulimit {limit[:2]}" in outcome.stderr


def test_the_library_names_the_limit_on_file_size_and_raises_no_signal(shop):
    outcome = shop.execute(*after("ulimit -f 100", RELEASE / "examples/hooked_twice"))
    assert outcome.status < 128
    assert "ulimit -f" in outcome.stderr


@pytest.mark.parametrize("kind", ["-n", "-Sn"])
def test_any_limit_on_descriptors_gives_the_calls_or_is_named(shop, serve, kind):
    statuses = []
    for limit in range(4, 14):
        outcome = shop.execute(*after(f"ulimit {kind} {limit}", SLOWCALL, "run", *HANDLE, "--", serve, "0"))
        assert ("1 call of 1 function" if outcome.status == 0 else "ulimit -n") in outcome.stderr, limit
        assert "No function matches" not in outcome.stderr, limit
        statuses.append(outcome.status)
    assert (statuses[0], statuses[-1]) == (125, 0)


def test_many_children_share_few_descriptors(shop, serve):
    script = f"for i in $(seq 30); do {serve} 0 & done; wait"
    outcome = shop.execute(*after("ulimit -n 16", SLOWCALL, "run", *HANDLE, "--", "bash", "-c", script))
    # On a busy machine some may give up waiting for their turn.
    assert "30 calls of 1 function" in outcome.stderr or "ulimit -n" in outcome.stderr, outcome.stderr


@pytest.mark.parametrize("command", SAVING, ids=first_word)
def test_a_save_past_the_limit_on_file_size_keeps_the_earlier_file(shop, profiled, command):
    output = shop.write("out.json", EARLIER)
    outcome = shop.execute(*after("ulimit -f 1", SLOWCALL, *command, output))
    assert (outcome.status, output.read_text()) == (125, EARLIER)
    assert "ulimit -f" in outcome.stderr
    assert not list(shop.folder.glob(".slowcall-*"))


@pytest.mark.parametrize("command", PRINTING, ids=first_word)
@pytest.mark.parametrize(("setup", "cause"), [("exec >/dev/full", "is full"), ("ulimit -f 0; exec >out", "ulimit -f")])
def test_output_that_cannot_be_written_is_an_error(shop, profiled, command, setup, cause):
    outcome = shop.execute(*after(setup, SLOWCALL, *command))
    assert outcome.status == 125
    assert cause in outcome.stderr


@pytest.fixture
def small_disk(shop):
    """Holds `out.json`, and has room for little more."""
    require_root("mounting a small disk")
    disk = shop.folder / "disk"
    disk.mkdir()
    mounted = shop.execute("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", disk)
    if "permission denied" in mounted.stderr.lower():
        pytest.skip("mounting a small disk needs CAP_SYS_ADMIN")
    assert mounted.status == 0, mounted.stderr
    (disk / "out.json").write_text(EARLIER)
    yield disk
    subprocess.run(["umount", disk], check=True)


FILL = "cat /dev/zero >disk/filler 2>/dev/null"


def assert_named_and_kept(outcome, disk):
    assert outcome.status == 125
    assert "is full" in outcome.stderr
    assert (disk / "out.json").read_text() == EARLIER
    assert sorted(path.name for path in disk.iterdir()) == ["filler", "out.json"]


@pytest.mark.parametrize("command", SAVING, ids=first_word)
def test_a_save_on_a_full_disk_keeps_the_earlier_file(shop, profiled, small_disk, command):
    assert_named_and_kept(shop.execute(*after(FILL, SLOWCALL, *command, "disk/out.json")), small_disk)


def test_a_full_disk_is_named_before_the_program_starts(shop, small_disk):
    outcome = shop.execute(*after(FILL, SLOWCALL, "run", *HANDLE, "-o", "disk/out.json", "--", "echo", "started"))
    assert_named_and_kept(outcome, small_disk)
    assert outcome.stdout == ""


def test_a_disk_that_fills_during_the_run_still_leaves_the_report(shop, serve, small_disk):
    outcome = shop.run([*HANDLE, "-o", "disk/out.json"], *after(FILL, serve, "0"))
    assert_named_and_kept(outcome, small_disk)
    assert "1 call of 1 function" in outcome.stderr
