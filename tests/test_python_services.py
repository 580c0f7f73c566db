"""Unedited Flask and FastAPI under their usual servers, with no option. Each has a slow request, and then idles."""

import signal
import sys
import time

import pytest
from harness import PROGRAMS, free_port, wait_until
from pythons import marked
from stall_service import stalls, worst_stalls
from test_stalls_in_servers import IDLE, attach, detach, get, load, prefix

FOLDER = PROGRAMS / "python_stacks"
GUNICORN = "gunicorn --workers 2 --bind 127.0.0.1:{port} --no-control-socket flask_shop:app"
SERVERS = {
    "sync": ("flask_shop.py", GUNICORN),
    "gthread": ("flask_shop.py", GUNICORN + " --threads 4"),
    "uvicorn": ("fastapi_shop.py", "uvicorn --port {port} --no-access-log fastapi_shop:app"),
}
SLOW_PATH = "/users/" + "a" * 22 + "!"


def is_serving(port):
    try:
        get(port, "/users/ada")
    except ConnectionError:
        return False
    return True


@pytest.mark.parametrize("mode", ["run", "attach"])
@pytest.mark.parametrize("name", SERVERS)
def test_the_request_and_its_line_are_named(shop, name, mode):
    program, command = SERVERS[name]
    port = free_port()
    environment = {"PYTHONPATH": str(FOLDER), "PYTHONDONTWRITEBYTECODE": "1"}
    server = shop.start(*prefix(mode), sys.executable, "-m", *command.format(port=port).split(), env=environment)
    wait_until(lambda: is_serving(port))
    with load(lambda: get(port, *["/users/ada"] * 20)):
        time.sleep(1)
        profiler = attach(shop, mode, server.pid, "--children")
        time.sleep(1)
    began = time.monotonic()
    get(port, SLOW_PATH)
    # However busy the machine is, a stretch that has the pause in it is longer than any other.
    pause = IDLE + time.monotonic() - began
    time.sleep(pause)
    get(port, "/users/ada")
    if profiler:
        outcome = detach(shop, profiler)
    else:
        server.send_signal(signal.SIGTERM)
        outcome = shop.finish(server)
    print(outcome.stderr)

    line = f"running in user ({program}:{marked(FOLDER / program, 'slow')})"
    (call,) = (call for call in worst_stalls(outcome.profile) if call["description"] == f"GET {SLOW_PATH}")
    assert line in call["why"]
    assert line in " ".join(outcome.stderr.split())
    assert all(function["max"] < pause * 0.8e9 for function in stalls(outcome.profile))
    assert not outcome.profile["in_flight"]
