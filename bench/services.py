"""Real programs: SQLite with every function hooked, and Redis under attach."""

import signal
import socket
import statistics
import subprocess
import time
from pathlib import Path

from common import SLOWCALL, output, profile, slowcall, table

WORKLOAD = """create table orders(id integer primary key, customer text, amount int);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 60000)
insert into orders select i, 'c' || (i * 7919 % 5000), i % 977 from n;
create index by_customer on orders(customer);
select count(*), sum(total) from (select sum(amount) as total from orders group by customer);
select count(*) from orders a join orders b on a.customer = b.customer where a.amount < 100;"""


def sqlite() -> None:
    clock = "select julianday() * 86400;"

    def seconds(*prefix: object) -> float:
        """By the program's own clock, which leaves out each tool's start and its report."""
        runs = [output(*prefix, "sqlite3", ":memory:", stdin=clock + WORKLOAD + clock).split() for _ in range(7)]
        return min(float(lines[-1]) - float(lines[0]) for lines in runs)

    def ours(*options: object) -> tuple[int, float]:
        taken = seconds(*slowcall(*options))
        return sum(entry["calls"] for entry in profile()["functions"]), taken

    bare, theirs = (
        seconds(),
        seconds("uftrace", "record", "--force", "--no-libcall", "--no-event", "-P", ".@libsqlite3"),
    )
    seen = [line.split() for line in output("uftrace", "report", "-f", "call").splitlines()[2:]]
    rows = {
        "uftrace, all that it can hook": (sum(int(calls) for calls, *_ in seen), theirs),
        "slowcall, the same functions": ours(*(f"-f{name}@libsqlite3" for _, name, *_ in seen)),
        "slowcall, every function": ours("-f", "*@libsqlite3"),
    }
    headings = [f"SQLite, {bare:.2f} s bare", "Calls seen", "Added seconds"]
    table(headings, ([name, f"{calls:,}", f"{taken - bare:.2f}"] for name, (calls, taken) in rows.items()))


def start_redis() -> tuple[subprocess.Popen[bytes], int]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    time.sleep(0.5)
    return server, port


def longest_reply(port: int, *command: object) -> float:
    """The ms that the slowest `PING` takes while a command runs."""
    longest = 0.0
    with socket.create_connection(("127.0.0.1", port)) as client:
        running = subprocess.Popen([str(word) for word in command], stderr=subprocess.DEVNULL)
        while running.poll() is None:
            start = time.perf_counter()
            client.sendall(b"PING\r\n")
            client.recv(64)
            longest = max(longest, time.perf_counter() - start)
            time.sleep(0.0002)
    assert running.returncode == 0
    return longest * 1000


def replies_of_new_server() -> list[float]:
    """The longest reply with no attach, during the first attach, and during the second."""
    names = "call processCommand setCommand getCommand lookupKey dictFind addReply beforeSleep serverCron dbAdd"
    hooks = [word for name in names.split() for word in ["-f", f"{name}@redis*"]]
    server, port = start_redis()
    attach = [SLOWCALL, "attach", *hooks, "--for", "50ms", server.pid]
    try:
        return [longest_reply(port, "sleep", 0.15), longest_reply(port, *attach), longest_reply(port, *attach)]
    finally:
        server.kill()
        server.wait()


def redis() -> None:
    servers = [replies_of_new_server() for _ in range(15)]
    occasions = ["With no attach", "During the first attach of ten functions", "During the second"]
    table(
        [f"Redis's longest reply, ms, on {len(servers)} servers", "Best", "Median", "Worst"],
        (
            [name, *(f"{ms:.1f}" for ms in [min(replies), statistics.median(replies), max(replies)])]
            for name, replies in zip(occasions, zip(*servers, strict=True), strict=True)
        ),
    )
    server, port = start_redis()

    def cpu_per_command(pipeline: int, count: int) -> float:
        def once() -> float:
            before = int(Path(f"/proc/{server.pid}/schedstat").read_text().split()[0])
            output("redis-benchmark", "-p", port, "-q", "-t", "get", "-n", count, "-P", pipeline)
            return (int(Path(f"/proc/{server.pid}/schedstat").read_text().split()[0]) - before) / count

        return min(once() for _ in range(5))

    try:
        # Pipelining leaves out the network's noise, which is larger than what is being measured.
        unpipelined, bare = cpu_per_command(1, 100_000), cpu_per_command(100, 2_000_000)
        attached = subprocess.Popen(
            [SLOWCALL, "attach", "--preset", "redis", str(server.pid)], stderr=subprocess.DEVNULL
        )
        time.sleep(0.5)
        added = cpu_per_command(100, 2_000_000) - bare
        attached.send_signal(signal.SIGINT)
        attached.wait()
    finally:
        server.kill()
    rows = {
        "Server CPU per unpipelined command": f"{unpipelined:,.0f} ns",
        "Added by `--preset redis`": f"{added:.0f} ns, {100 * added / unpipelined:.1f}%",
    }
    table(["Redis", ""], rows.items())
