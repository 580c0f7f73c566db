"""`slowcall attach` and `slowcall top`, on processes that these tests start."""

import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest
from harness import SLOWCALL, require_root, wait_until
from servers import Redis

HOOKS = ["-f", "tick@hardened", "-f", "handle@hardened", "--describe", "handle: {arg0:str}"]
ROUNDS = int(os.environ.get("SLOWCALL_TEST_ROUNDS", 25))


def mappings(pid):
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, permissions, _, _, _, *path = line.split(maxsplit=5)
        yield *(int(address, 16) for address in span.split("-")), permissions, "".join(path)


def code(pid):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        return {
            path: hash(os.pread(memory.fileno(), end - start, start))
            for start, end, permissions, path in mappings(pid)
            if "x" in permissions and path.startswith("/") and "slowcall-agent" not in path and "sqlite" not in path
        }


def ask(process, line):
    process.stdin.write(line + "\n")
    process.stdin.flush()
    return process.stdout.readline().strip()


def service(shop, mode="plain", *prefix):
    process = shop.start(*prefix, shop.build("hardened.c", "-pthread"), mode)
    assert process.stdout.readline() == "ready\n"
    return process


def attach(shop, pid, *options):
    attached = shop.start(SLOWCALL, "attach", *options, pid)
    line = attached.stderr.readline()
    assert "profiling process" in line, line
    return attached


def worker(attached):
    return int(Path(f"/proc/{attached.pid}/task/{attached.pid}/children").read_text())


def detach(shop, attached):
    attached.send_signal(signal.SIGINT)
    outcome = shop.finish(attached)
    assert outcome.status == 0 and "restored" not in outcome.stderr, outcome.stderr
    return outcome.profile


@pytest.mark.parametrize("mode", ["plain", "mdwe", "nobody", "filtered", "replaced", "namespaces"])
def test_a_service_is_profiled_and_left_as_it_was(shop, mode):
    if mode == "nobody":
        require_root("changing to another user")
    unshare = ["unshare", *["-Ur"] * (os.geteuid() != 0), "-mpn", "--fork", "--mount-proc", "--kill-child"]
    process = service(shop, mode, *unshare * (mode == "namespaces"))
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    pid = int(children.read_text()) if mode == "namespaces" else process.pid
    if mode == "replaced":
        shop.build("serve.c", output="newer").replace(shop.folder / "hardened")
    before, descriptors = code(pid), os.listdir(f"/proc/{pid}/fd")
    for line in ["first", "second"]:
        attached = attach(shop, pid, *HOOKS, *["--trust-seccomp"] * (os.geteuid() != 0))
        assert code(pid) != before and not any("wx" in permissions for _, _, permissions, _ in mappings(pid))
        assert ask(process, line) == "1000"
        assert detach(shop, attached).descriptions("handle") == [f'"{line}"']
        assert code(pid) == before and os.listdir(f"/proc/{pid}/fd") == descriptors
    assert shop.finish(process).status == 0


def test_children_are_covered_and_restored(shop):
    process = service(shop)
    before, older = code(process.pid), int(ask(process, "fork"))
    attached = attach(shop, process.pid, *HOOKS, "--children")
    younger = int(ask(process, "fork"))
    wait_until(lambda: code(older) != before != code(younger))
    time.sleep(0.5)
    assert {thread["pid"] for thread in detach(shop, attached)["threads"]} == {process.pid, older, younger}
    assert code(process.pid) == code(older) == code(younger) == before


def test_a_configuration_file_can_ask_for_the_children(shop):
    process = service(shop)
    child = int(ask(process, "fork"))
    (shop.folder / "tree.toml").write_text("children = true")
    profile = shop.slowcall("attach", *HOOKS, "--config", "tree.toml", "--for", "300ms", process.pid).profile
    assert {thread["pid"] for thread in profile["threads"]} == {process.pid, child}


def test_a_call_in_flight_at_detach_returns(shop):
    process = shop.start(shop.build("serve.c"))
    attached = attach(shop, process.stdout.readline().strip(), "-f", "handle@serve", "--every", "20ms")
    process.stdin.write("3000\n")
    process.stdin.flush()
    wait_until(lambda: (shop.load("slowcall.json") or {}).get("in_flight"))
    assert [call["path"] for call in detach(shop, attached)["in_flight"]] == [["handle"]]
    assert process.stdout.readline() == "3000\n" and ask(process, "0") == "0"


def test_killing_slowcall_at_any_point_harms_nothing(shop):
    chance = random.Random(6)
    for _ in range(ROUNDS):
        process = service(shop)
        before = code(process.pid)
        for _ in range(4):
            attached = shop.start(SLOWCALL, "attach", *HOOKS, "--for", "1ms", process.pid)
            time.sleep(chance.uniform(0.002, 0.035))
            attached.kill()
            attached.wait()
            assert ask(process, "still there") == "1000"
        outcome = shop.slowcall("attach", *HOOKS, "--for", "1ms", process.pid)
        assert outcome.status == 0 and code(process.pid) == before, outcome.stderr
        assert shop.finish(process).status == 0


def test_the_next_attach_cleans_up_after_a_killed_worker(shop):
    process = service(shop)
    before = code(process.pid)
    attached = attach(shop, process.pid, *HOOKS)
    os.kill(worker(attached), signal.SIGKILL)
    assert attached.wait() == 128 + signal.SIGKILL
    assert ask(process, "still there") == "1000" and code(process.pid) != before
    assert shop.slowcall("attach", *HOOKS, "--for", "1ms", process.pid).status == 0 and code(process.pid) == before


def test_redis_under_load(shop):
    redis = Redis(shop)
    pid, options = redis.process.pid, ["-p", redis.port, "-q", "-t", "set,get", "-r", "100000000"]
    before, sizes = code(pid), []
    shop.execute("redis-benchmark", *options, "-n", "300000", "-P", "100")
    load = shop.start("redis-benchmark", *options[:-1], "1000", "-l", "-c", "8", stdout=subprocess.DEVNULL)
    for _ in range(ROUNDS):
        assert shop.slowcall("attach", "--preset", "redis", "--for", "20ms", pid).status == 0
        sizes.append(
            [
                (end - start, path)
                for start, end, permissions, path in mappings(pid)
                if "x" in permissions or "memfd" in path
            ]
        )
    assert code(pid) == before and sizes[-1] == sizes[0]
    attached = attach(shop, pid, "--preset", "redis")
    redis.ask("keys", "*")
    assert detach(shop, attached).worst("call")["description"] == '"keys" argc=2'
    assert load.poll() is None and "total_error_replies:0" in redis.ask("info", "stats")


def test_threads_that_allocate_load_spawn_and_throw(shop):
    process = shop.start(shop.build("churn.cpp", "-pthread"))
    assert process.stdout.readline() == "ready\n"
    before = code(process.pid)
    for _ in range(ROUNDS):
        outcome = shop.slowcall(
            "attach", "-f", "risky", "-f", "0x0@none", "-f", "calloc@libc", "--for", "20ms", process.pid
        )
        assert outcome.status == 0, outcome.stderr
    assert code(process.pid) == before and shop.finish(process, "\n").stdout == "done\n"


def refusal(shop, pid, *prefix):
    outcome = shop.execute(*prefix, SLOWCALL, "attach", *HOOKS, "--for", "1ms", pid)
    assert outcome.status == 125 and len(outcome.stderr.splitlines()) == 1, outcome.stderr
    return outcome.stderr


def test_refusals_leave_the_target_as_it_was(shop):
    process, static = service(shop), shop.start(shop.build("serve.c", "-static"))
    assert "no process" in refusal(shop, 2**22 + 1)
    assert "statically linked" in refusal(shop, static.stdout.readline().strip())
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: "stopped" in Path(f"/proc/{process.pid}/status").read_text())
    assert "kill -CONT" in refusal(shop, process.pid)
    process, traced = service(shop), service(shop, "plain", "strace", "-D", "-o", "/dev/null")
    assert "traced by strace" in refusal(shop, traced.pid)
    attached = attach(shop, process.pid, *HOOKS)
    assert "another slowcall" in refusal(shop, process.pid)
    process.stdin.write("exec\n")
    process.stdin.flush()
    assert "executed another program" in shop.finish(attached).stderr and ask(process, "echo") == "echo"


@pytest.mark.parametrize(
    ("mode", "remedy"), [("no-memfd", "SystemCallFilter=memfd_create"), ("no-getrusage", "--no-syscalls")]
)
def test_a_refusal_for_a_seccomp_filter_gives_the_remedy(shop, mode, remedy):
    require_root("reading a seccomp filter")
    process = service(shop, mode)
    assert remedy in refusal(shop, process.pid)
    assert ask(process, "still there") == "1000"


def test_a_seccomp_filter_that_cannot_be_read_is_refused(shop):
    process = service(shop, "no-memfd")
    unprivileged = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-all"] * (os.geteuid() == 0)
    assert "CAP_SYS_ADMIN" in refusal(shop, process.pid, *unprivileged)
    assert ask(process, "still there") == "1000"


def test_another_users_process_is_refused_with_the_remedies(shop):
    require_root("changing to another user")
    process = service(shop, "nobody")
    message = refusal(shop, process.pid, "setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-all")
    assert "CAP_SYS_PTRACE" in message
    assert "slowcall run" in message


def test_a_stranger_gets_nothing_from_the_supervisor(shop):
    process = service(shop)
    attached = attach(shop, process.pid, *HOOKS)
    inodes = {os.readlink(path) for path in Path(f"/proc/{worker(attached)}/fd").iterdir()}
    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    name = next(row[7] for row in rows if f"socket:[{row[6]}]" in inodes and row[-1].startswith("@slowcall-"))
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.connect("\0" + name[1:])
        stranger.sendall(struct.pack("6Q", 5, 0, 1, 1, os.getpid(), 0))
        assert stranger.recv(100) == b""
    detach(shop, attached)


def test_another_user_cannot_read_the_recording(shop):
    require_root("changing to another user")
    attached = attach(shop, service(shop).pid, *HOOKS)
    memory = next(path for path in Path(f"/proc/{worker(attached)}/fd").iterdir() if "recording" in os.readlink(path))
    # The links on PATH may be in a folder that only this user can enter.
    head = Path(shutil.which("head")).resolve()
    assert "denied" in shop.execute(head, "-c1", memory, user=65534, cwd="/").stderr
    detach(shop, attached)


def test_the_live_view_detaches_and_saves_when_its_terminal_hangs_up(shop):
    process = service(shop)
    before = code(process.pid)
    emulator, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    ends = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    top = shop.start(SLOWCALL, "top", *HOOKS, "-o", "slowcall.json", process.pid, **ends)
    os.close(terminal)
    wait_until(lambda: b"tick" in os.read(emulator, 65536))
    os.close(emulator)
    top.wait(20)
    assert code(process.pid) == before
    assert shop.load("slowcall.json").function("tick")["calls"] > 0


def test_the_live_view_on_a_real_terminal(shop):
    process = service(shop)
    before = code(process.pid)

    shop.tmux("new-session", "-d", "-x", "110", "-y", "24", SLOWCALL, "top", *HOOKS, process.pid)
    try:
        shop.wait_for_screen("tick", "/s", "recent p99")
        ask(process, "order 7")
        shop.tmux("send-keys", "/hand", "Enter")
        shop.wait_for_screen('"order 7"')
        shop.tmux("send-keys", "w")
        assert wait_until(lambda: shop.load("slowcall.json")).descriptions("handle") == ['"order 7"']
        shop.tmux("send-keys", "r")
        shop.wait_for_screen("None yet")
        process.stdin.write("hang\n")
        process.stdin.flush()
        shop.tmux("send-keys", "Tab")
        shop.tmux("resize-window", "-x", "38", "-y", "7")
        shop.wait_for_screen("1 in flight", '"hang"')
        shop.tmux("send-keys", "q")
        wait_until(lambda: code(process.pid) == before)
    finally:
        shop.tmux("kill-server")
