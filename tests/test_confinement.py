"""Programs that restrict their own system calls, and the table of those that the agent makes."""

import errno
import re
import subprocess
import sys

import pytest
from harness import ROOT, SLOWCALL, require_root

DESCRIBED = ["-f", "work", "--describe", "work: {arg0:str}"]
TABLE = re.findall(r"^    (\w+) SYS_(\w+)\(", (ROOT / "crates/protocol/src/syscalls.rs").read_text(), re.M)
# The program itself needs these to load a library and to execute another.
ITS_OWN = {"mmap", "munmap", "mprotect", "close", "openat", "execve", "prlimit64", "pread64"}


def number_of(name):
    source = f"#include <sys/syscall.h>\nSYS_{name}"
    return subprocess.run(["cpp", "-P"], input=source, text=True, capture_output=True, check=True).stdout.split()[-1]


@pytest.fixture
def confined(shop):
    return shop.build("confined.c", "-pthread")


@pytest.mark.parametrize("how", ["prctl", "syscall", "threads"])
def test_a_filter_that_allows_none_of_our_calls_costs_only_what_they_would_add(shop, confined, how):
    outcome = shop.run_unchanged(DESCRIBED, confined, how)
    work = outcome.profile.function("work")
    assert outcome.stdout == "done\n"
    assert work["calls"] >= 1000
    assert work["untimed"] == 0
    assert "seccomp" in outcome.stderr


def test_a_filter_that_is_installed_without_the_c_library_is_foreseen(shop):
    outcome = shop.run_unchanged(DESCRIBED, shop.build("confined.c", "-pthread", "-DINLINE"), "inline")
    assert outcome.stdout == "done\n"
    assert outcome.profile.function("work")["calls"] == 1000
    assert "seccomp" in outcome.stderr


def test_strict_mode_takes_the_clock_too(shop, confined):
    outcome = shop.run_unchanged(DESCRIBED, confined, "strict")
    assert outcome.stdout == "done\n"
    assert outcome.profile.function("work")["untimed_reasons"] == {"no_clock": 1000}


@pytest.mark.parametrize("banned", sorted({name for _, name in TABLE} - ITS_OWN))
def test_any_one_of_our_calls_can_be_banned(shop, confined, banned):
    outcome = shop.run_unchanged(DESCRIBED, confined, "prctl", number_of(banned))
    assert outcome.stdout == "done\n"
    assert outcome.profile.function("work")["calls"] == 1001 or "went unhooked" in outcome.stderr


def test_a_filter_that_bans_none_of_our_calls_costs_nothing(shop, confined):
    outcome = shop.run_unchanged(DESCRIBED, confined, "syscall", number_of("reboot"))
    assert outcome.profile.function("work")["calls"] == 1001
    assert outcome.profile.worst("work")["description"] == '"on the heap"'
    assert "seccomp" not in outcome.stderr


def calls_after_confinement(shop, *command):
    """The system calls of a command's confined process and of its children, by name."""
    shop.execute("strace", "-f", "-qq", "-o", "trace", *command)
    calls = re.findall(r"^(\d+) +(\w+)\((.*)", (shop.folder / "trace").read_text(), re.M)
    start = next(index for index, (_, _, arguments) in enumerate(calls) if "PR_SET_SECCOMP" in arguments)
    children = {pid for pid, name, _ in calls[start:] if name == "execve"}
    return [name for pid, name, _ in calls[start:] if pid == calls[start][0] or pid in children]


def test_no_syscalls_means_none_at_dlopen_and_exec_either(shop, confined):
    command = [confined, "prctl", number_of("reboot")]
    hooked = calls_after_confinement(shop, SLOWCALL, "run", *DESCRIBED, "--no-syscalls", "--", *command)
    assert sorted(hooked) == sorted(calls_after_confinement(shop, *command))
    assert any("went unhooked 2 times" in note for note in shop.load("slowcall.json")["notes"])


def test_the_table_has_every_call_that_the_agent_is_seen_to_make(shop, confined):
    command = [confined, "prctl", number_of("reboot")]
    hooked = calls_after_confinement(shop, SLOWCALL, "run", *DESCRIBED, "--", *command)
    added = set(hooked) - set(calls_after_confinement(shop, *command))
    assert {"socket", "getrusage"} <= added <= {name for _, name in TABLE}


def test_the_table_has_every_call_in_the_agent_s_source():
    files = [*(ROOT / "crates/agent/src").rglob("*.rs"), *(ROOT / "crates/intercept/src").rglob("*.rs")]
    named = {
        name for file in files for name in re.findall(r"call(?:_unchecked)?\(\s*libc::SYS_(\w+)", file.read_text())
    }
    only_for_tracers = {"pread64"}
    assert "getrusage" in named
    assert named - only_for_tracers <= {name for _, name in TABLE}


@pytest.mark.parametrize("answer", [errno.EINVAL, 0], ids=["refused", "ignored"])
def test_a_kernel_that_cannot_wipe_a_page_on_fork_is_named(shop, answer):
    outcome = shop.execute(shop.build("without_advice.c"), answer, SLOWCALL, "run", "-f", "opendir", "--", "ls")
    assert outcome.status == 125
    assert "MADV_WIPEONFORK" in outcome.stderr


def test_an_exec_that_the_loader_would_distrust_is_not_followed(shop):
    require_root("changing the effective group")
    script = "import os; os.setegid(65534); os.execv('/usr/bin/env', ['env'])"
    outcome = shop.run_unchanged(["-f", "opendir"], sys.executable, "-c", script)
    assert "real and effective ids" in outcome.stderr
