"""Stalls in real servers under load, with no option: each has a planted slow request, and is then left idle.

SLOWCALL_TEST_IDLE sets for how many seconds.
"""

import contextlib
import http.client
import os
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PROGRAMS, RELEASE, SLOWCALL, marked_line, require_perf_events, wait_until
from nginx_server import Nginx, serve_upstream
from servers import Redis, postgres
from stall_service import Service, stalls, worst_stalls

IDLE = float(os.environ.get("SLOWCALL_TEST_IDLE", "2.5"))
NODE_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
pytestmark = pytest.mark.parametrize("mode", ["run", "attach"])


def prefix(mode):
    return [SLOWCALL, "run", "--"] if mode == "run" else []


def attach(shop, mode, pid, *options):
    if mode == "run":
        return None
    profiler = shop.start(SLOWCALL, "attach", *options, pid)
    assert "profiling process" in profiler.stderr.readline()
    return profiler


def detach(shop, profiler):
    profiler.send_signal(signal.SIGINT)
    return shop.finish(profiler)


def get(port, *paths, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        for path in paths:
            client.request("GET", path, headers=headers)
            response = client.getresponse()
            response.read()
            assert response.status == 200


@contextlib.contextmanager
def load(request):
    """Four clients repeat it until the block ends."""
    is_over = threading.Event()

    def repeat():
        while not is_over.is_set():
            request()

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(repeat) for _ in range(4)]
        try:
            yield
        finally:
            is_over.set()
        for client in clients:
            client.result()


def find(outcome, *clues):
    """The stall whose explanation has the clues. It is among the worst, and no waiting has passed for one."""
    print(outcome.stderr)
    assert all(function["max"] < 0.8 * IDLE * 1e9 for function in stalls(outcome.profile))
    assert not outcome.profile["in_flight"]
    (call,) = (call for call in worst_stalls(outcome.profile)[:4] if all(clue in call["why"] for clue in clues))
    assert all(clue in outcome.stderr for clue in clues)
    return call


def test_redis(shop, mode):
    require_perf_events()
    redis = Redis(shop, *prefix(mode))
    with load(lambda: shop.execute("redis-benchmark", "-p", redis.port, "-q", "-t", "get", "-n", "5000", "-c", "12")):
        profiler = attach(shop, mode, redis.process.pid)
        time.sleep(1)
        redis.ask("debug", "populate", "500000")
    time.sleep(IDLE)
    redis.ask("ping")
    find(detach(shop, profiler) if profiler else redis.stop(), "running in", "debugCommand")


def test_nginx(shop, mode):
    require_perf_events()
    shop.write("big", bytes(random.Random(1).choices(b"abcd", k=300_000)))
    with serve_upstream() as upstream:
        nginx = Nginx(shop, upstream, *prefix(mode))
        with load(lambda: get(nginx.port, *["/static", "/fast"] * 20)):
            profiler = attach(shop, mode, nginx.pid, "--children")
            get(nginx.port, "/slow")
            get(nginx.port, "/big?key=1", **{"Accept-Encoding": "gzip"})
        time.sleep(IDLE)
        get(nginx.port, "/static")
        outcome = detach(shop, profiler) if profiler else nginx.stop()
    assert find(outcome, "running in", "deflate")["description"] == "GET /big"
    # Its worker was free while the upstream took its time.
    assert all(call["cost"] < 0.4e9 for call in worst_stalls(outcome.profile) if call["description"] != "GET /big")


def test_postgres(shop, mode):
    with postgres(shop, *prefix(mode)) as (process, client):
        client("pgbench", "-i", "-q")
        pid = client("psql", "-Atc", "select split_part(pg_read_file('postmaster.pid'), E'\\n', 1)").stdout.strip()
        with load(lambda: client("pgbench", "-S", "-n", "-T", "1")):
            profiler = attach(shop, mode, pid, "--children")
            holder = ["-c", "select pg_advisory_lock(1)", "-c", "\\! touch locked; sleep 1"]
            with ThreadPoolExecutor() as pool:
                pool.submit(client, "psql", *holder)
                wait_until((shop.folder / "locked").exists)
                client("psql", "-c", "select pg_advisory_lock(1)")
        client("psql", "-c", "select 1", "-c", f"\\! sleep {IDLE}", "-c", "select 2")
        outcome = detach(shop, profiler) if profiler else None
    find(outcome or shop.finish(process), "an advisory lock")


def test_node(shop, mode):
    require_perf_events()
    server = shop.start(*prefix(mode), "node", *NODE_FLAGS, PROGRAMS / "jit_server.js")
    port = int(server.stdout.readline())
    with load(lambda: get(port, *["/"] * 20)):
        profiler = attach(shop, mode, server.pid)
        time.sleep(1)
        get(port, "/report")
    time.sleep(IDLE)
    get(port, "/")
    outcome = detach(shop, profiler) if profiler else None
    get(port, "/quit")
    call = find(outcome or shop.finish(server), f"buildReport (defined at {marked_line('jit_server.js', 'slow')})")
    assert call["description"] == "GET /report"


@pytest.fixture(scope="module")
def axum():
    folder = RELEASE.parent / "tokio-service"
    command = ["cargo", "build", "--quiet", "--release", "--locked", "--target-dir", folder]
    subprocess.run(command, cwd=PROGRAMS / "stalls/tokio_service", check=True)
    return folder / "release" / "tokio-service"


def test_tokio(shop, axum, mode):
    require_perf_events()
    service = Service(shop, mode, [], axum)
    with load(lambda: get(service.port, *["/item"] * 20)):
        service.watch()
        get(service.port, "/wait", "/hog", "/block", "/spawn")
    get(service.port, "/wait")
    time.sleep(IDLE)
    get(service.port, "/item")
    outcome = service.finish()
    for name in ["hog", "block", "spawn"]:
        call = find(outcome, marked_line("stalls/tokio_service/src/main.rs", name).rpartition("/")[2])
        assert name == "spawn" or call["description"] == f"GET /{name}"
    # An await leaves its worker idle.
    assert worst_stalls(outcome.profile)[0]["cost"] < 0.6e9
