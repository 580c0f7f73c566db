"""Attaching to threads in states that a careless tracer would harm."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import SLOWCALL, require_cpu, require_root, wait_until
from test_attach import ask, attach, code, detach

SYSCALLS = {"brk": 12, "futex": 202, "getrandom": 318, "statx": 332, "mprotect": 10, "pwrite64": 18}
SYSCALLS |= {"read": 0, "restart_syscall": 219}


def start(shop, source, *arguments, flags=()):
    process = shop.start(shop.build(f"attach/{source}", "-pthread", "-w", *flags), *arguments)
    assert process.stdout.readline() == "ready\n"
    return process


def visit(shop, process, *options, function="tick"):
    return shop.slowcall("attach", "-f", function, "--for", "100ms", *options, process.pid)


def profile(shop, process, *options, function="tick"):
    outcome = visit(shop, process, *options, function=function)
    assert outcome.status == 0 and "profiling process" in outcome.stderr, outcome.stderr
    assert "restored" not in outcome.stderr
    return outcome.profile


def last_words(process):
    """Ends the program's input, and gives what it prints from now on."""
    process.stdin.close()
    assert process.wait(timeout=60) == 0
    return process.stdout.read()


def words_after_signal(process):
    process.send_signal(signal.SIGUSR1)
    return last_words(process)


def wait_until_blocked(process):
    assert process.stdout.readline() == "moved\n"
    wait_until(lambda: "sleeping" in Path(f"/proc/{process.pid}/status").read_text())


@pytest.mark.parametrize("call", ["write", "writev", "send", "sendmsg", "sendfile", "recv", "recvmsg"])
def test_a_transfer_that_is_under_way_moves_all_its_bytes(shop, call):
    process = start(shop, "transfer.c", call)
    for _ in range(3):
        wait_until_blocked(process)
        profile(shop, process)
        print(file=process.stdin, flush=True)
    assert last_words(process) == "moved\nwhole\n"


def test_a_signal_still_cuts_a_continued_transfer_short(shop):
    process = start(shop, "transfer.c", "write")
    wait_until_blocked(process)
    profile(shop, process)
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "short\n"


def test_a_continued_transfer_can_be_cancelled(shop):
    process = start(shop, "cancelled_write.cpp")
    profile(shop, process)
    assert last_words(process) == "unwound\n"


def test_a_restartable_sequence_loses_no_update(shop):
    process = start(shop, "rseq.c")
    for _ in range(3):
        profile(shop, process)
    assert words_after_signal(process) == "lost 0\n"


def test_a_stripped_allocator_is_not_entered_twice(shop):
    process = start(shop, "own_allocator.c", flags=["-s"])
    before = code(process.pid)
    profile(shop, process, function="getppid")
    assert code(process.pid) == before
    assert words_after_signal(process) == "ended\n"


def test_a_tiny_stack_is_not_overrun(shop):
    process = start(shop, "tiny_stack.c")
    profile(shop, process)
    assert words_after_signal(process) == "changed 0\n"


def test_a_held_loader_lock_is_named_as_the_obstacle(shop):
    process = start(shop, "loader_lock.c")
    assert ask(process, "") == "locked"
    assert "held the loader's lock" in visit(shop, process).stderr
    assert ask(process, "") == "unlocked"


def test_detaching_needs_no_loader_lock(shop):
    process = start(shop, "loader_lock.c")
    before = code(process.pid)
    attached = attach(shop, process.pid, "-f", "tick")
    assert ask(process, "") == "locked"
    detach(shop, attached)
    assert code(process.pid) == before
    assert ask(process, "") == "unlocked"


@pytest.mark.parametrize("call", ["brk", "futex", "getrandom", "statx"])
def test_a_forbidden_call_that_loading_can_do_without_is_left_out(shop, call):
    require_root("reading a seccomp filter")
    process = start(shop, "filtered.c", SYSCALLS[call])
    profile(shop, process)
    assert words_after_signal(process) == "ended\n"


@pytest.mark.parametrize("call", ["read", "mprotect", "restart_syscall"])
def test_a_forbidden_call_that_loading_needs_is_named(shop, call):
    require_root("reading a seccomp filter")
    process = start(shop, "filtered.c", SYSCALLS[call])
    assert f"forbids {call}," in visit(shop, process).stderr
    assert words_after_signal(process) == "ended\n"


def test_code_is_written_where_the_memory_file_refuses(shop):
    """Failing slowcall's own `pwrite64` stands in for `proc_mem.force_override=never`."""
    process = start(shop, "tiny_stack.c")
    before = code(process.pid)
    refusing = [shop.build("attach/filtered.c", "-w"), SYSCALLS["pwrite64"]]
    attached = shop.start(*refusing, SLOWCALL, "attach", "-f", "tick", process.pid)
    assert "profiling process" in attached.stderr.readline()
    assert code(process.pid) != before
    detach(shop, attached)
    assert code(process.pid) == before


def test_a_handler_returns_into_a_prologue_that_was_patched_meanwhile(shop):
    process = start(shop, "handler_in_prologue.c")
    attach(shop, process.pid, "-f", "interrupted")
    assert last_words(process) == "42\n"


def test_hooks_make_no_system_call_that_a_thread_would_intercept(shop):
    if tuple(int(part) for part in os.uname().release.split(".")[:2]) < (6, 4):
        pytest.skip("Linux tells a tracer of syscall user dispatch from 6.4")
    process = start(shop, "dispatch.c")
    assert "pass --no-syscalls" in visit(shop, process).stderr
    profile(shop, process, "--no-syscalls")
    assert last_words(process) == "ended\n"


def test_a_thread_that_may_not_read_the_counter_survives(shop):
    process = start(shop, "no_counter.c")
    assert profile(shop, process).function("tick")["calls"] > 0
    assert words_after_signal(process) == "ended\n"


def test_a_borrowed_thread_keeps_its_protection_keys(shop):
    require_cpu("ospke")
    process = start(shop, "protection_key.c")
    profile(shop, process)
    assert last_words(process) == "kept\n"


def test_a_replaced_library_that_a_user_cannot_read_is_named(shop):
    library = shop.build(shop.write("work.c", "int work(int n) { return n + 1; }"), "-shared", output="libwork.so")
    process = start(shop, "tiny_stack.c", flags=["-Wl,--no-as-needed", library])
    library.unlink()
    unprivileged = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"] * (os.geteuid() == 0)
    command = [*unprivileged, SLOWCALL, "attach", "-f", "work", "--for", "1ms", process.pid]
    outcome = shop.execute(*command, stdin=subprocess.DEVNULL)
    assert "libwork.so was replaced or deleted" in " ".join(outcome.stderr.split())
