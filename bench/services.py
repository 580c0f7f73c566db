"""Real programs: SQLite with every function hooked, and Redis under attach."""

import signal
import socket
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


def redis() -> None:
    server, port = start_redis()

    def cpu_per_command(pipeline: int, count: int) -> float:
        def once() -> float:
            before = int(Path(f"/proc/{server.pid}/schedstat").read_text().split()[0])
            output("redis-benchmark", "-p", port, "-q", "-t", "get", "-n", count, "-P", pipeline)
            return (int(Path(f"/proc/{server.pid}/schedstat").read_text().split()[0]) - before) / count

        return min(once() for _ in range(5))

    def longest_pause() -> float:
        names = "call processCommand setCommand getCommand lookupKey dictFind addReply beforeSleep serverCron dbAdd"
        hooks = [word for name in names.split() for word in ["-f", f"{name}@redis*"]]
        with socket.create_connection(("127.0.0.1", port)) as client:
            longest, words = 0.0, [str(SLOWCALL), "attach", *hooks, "--for", "50ms", str(server.pid)]
            attached = subprocess.Popen(words, stderr=subprocess.DEVNULL)
            while attached.poll() is None:
                start = time.perf_counter()
                client.sendall(b"PING\r\n")
                client.recv(64)
                longest = max(longest, time.perf_counter() - start)
                time.sleep(0.0002)
        return longest * 1000

    try:
        pauses = [longest_pause() for _ in range(10)]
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
        "Longest reply during the first attach of ten functions": f"{pauses[0]:.1f} ms",
        "The same, worst of nine later ones": f"{max(pauses[1:]):.1f} ms",
    }
    table(["Redis", ""], rows.items())
