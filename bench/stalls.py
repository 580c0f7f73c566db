"""What stalls cost: a thread's read and write, and Redis's CPU time for a command."""

import signal
import statistics
import subprocess
import time
from pathlib import Path

from common import ROOT, SLOWCALL, output, slowcall, table
from services import start_redis

ROUNDS = 25


def costs() -> None:
    output("gcc", "-O2", ROOT / "bench/echo.c", "-o", "echo")
    rows = []
    for name, arguments in [("one request to a stretch", [1]), ("50 requests to a stretch", [50])]:
        pairs = [[float(output(*prefix, "./echo", *arguments)) for prefix in ([], slowcall())] for _ in range(9)]
        bare, ours = map(min, zip(*pairs, strict=True))
        rows.append([f"An event loop, {name}", f"{bare:,.0f}", f"{ours - bare:.0f}", f"{100 * (ours / bare - 1):.1f}%"])
    server, port = start_redis()
    try:
        for clients, count in [(50, 60_000), (1, 20_000)]:
            bare, ratio = redis(server.pid, port, clients, count)
            name = f"Redis, {clients} client{'s' * (clients > 1)}, no pipelining"
            rows.append([name, f"{bare:,.0f}", f"{bare * (ratio - 1):.0f}", f"{100 * (ratio - 1):.1f}%"])
    finally:
        server.kill()
    table(["The server's CPU time for a request", "Bare ns", "Added ns", "Added"], rows)


def redis(pid: int, port: int, clients: int, count: int) -> tuple[float, float]:
    """The bare time, and the median ratio of an attached run to the bare ones before and after it."""

    def cpu_time() -> int:
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])

    def once() -> float:
        before = cpu_time()
        output("redis-benchmark", "-p", port, "-q", "-t", "get", "-n", count, "-c", clients)
        return (cpu_time() - before) / count

    bare, ratios = [once()], []
    for _ in range(ROUNDS):
        attached = subprocess.Popen([SLOWCALL, "attach", str(pid)], stderr=subprocess.DEVNULL)
        time.sleep(0.2)
        ours = once()
        attached.send_signal(signal.SIGINT)
        attached.wait()
        bare.append(once())
        ratios.append(ours / statistics.mean(bare[-2:]))
    return statistics.median(bare), statistics.median(ratios)
