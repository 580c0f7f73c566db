"""`--preset nginx` on Debian's nginx, in front of an upstream that these tests serve."""

import json
import signal
import threading
import time
from pathlib import Path

import pytest
from harness import SLOWCALL
from nginx_server import NGINX, SLOW, Nginx, serve_upstream

PRESET = ["--preset", "nginx"]
ON_THE_UPSTREAM = "between connecting to the upstream and the response header"


@pytest.fixture
def upstream():
    with serve_upstream() as server:
        yield server


@pytest.fixture
def nginx(shop, upstream):
    return Nginx(shop, upstream, SLOWCALL, "run", *PRESET, "--")


def counts(profile):
    request = profile.function("request")
    return request["calls"], request["untimed"], len(profile["in_flight"])


def test_the_slow_upstream_comes_first_by_its_path(nginx):
    nginx.get(*["/fast", "/static"] * 100, "/slow/report?token=hunter2", *["/fast"] * 50)
    outcome = nginx.stop()
    worst = outcome.profile.worst("request")
    assert counts(outcome.profile) == (251, 0, 0)
    assert worst["description"] == "GET /slow/report"
    assert f"waiting {ON_THE_UPSTREAM}" in worst["why"]
    assert "hunter2" not in json.dumps(outcome.profile) + outcome.stderr


def test_requests_are_grouped_by_route(nginx):
    nginx.get("/users/1", "/users/22?tab=3", "/static")
    groups = nginx.stop().profile.function("request")["groups"]
    assert {group["key"]: group["calls"] for group in groups} == {"GET /users/?": 2, "GET /static": 1}


def test_an_idle_connection_is_no_part_of_a_request(nginx):
    with nginx.connect() as client:
        for count in [1, 2]:
            time.sleep(SLOW)
            client.sendall(b"GET /static HTTP/1.1\r\nHost: a\r\n\r\n")
            nginx.wait_for_logged(count)
    profile = nginx.stop().profile
    assert counts(profile) == (2, 0, 0)
    assert profile.function("request")["max"] < SLOW * 1e9


def test_pipelined_requests_are_counted_one_by_one(nginx):
    with nginx.connect() as client:
        client.sendall(b"GET /fast HTTP/1.1\r\nHost: a\r\n\r\n" * 20)
        nginx.wait_for_logged(20)
    assert counts(nginx.stop().profile) == (20, 0, 0)


@pytest.mark.parametrize("path", ["/guarded", "/old"])
def test_a_subrequest_or_a_rewrite_belongs_to_the_request_as_it_came(nginx, path):
    nginx.get("/fast", path)
    profile = nginx.stop().profile
    assert counts(profile) == (2, 0, 0)
    assert profile.worst("request")["description"] == f"GET {path}"
    assert ON_THE_UPSTREAM in profile.worst("request")["why"]


def test_http2_streams_are_requests(nginx, shop):
    shop.execute("curl", "--noproxy", "*", "--http2-prior-knowledge", f"http://127.0.0.1:{nginx.http2_port}/slow?a=1")
    profile = nginx.stop().profile
    assert counts(profile) == (1, 0, 0)
    assert profile.worst("request")["description"] == "GET /slow"
    assert ON_THE_UPSTREAM in profile.worst("request")["why"]


def test_aborted_and_malformed_requests_are_counted_as_nginx_logs_them(nginx):
    nginx.connect().close()
    for sent in [b"GET /half HTTP/1.1\r\nHo", b"\x16\x03 nonsense\r\n\r\n"]:
        with nginx.connect() as client:
            client.sendall(sent)
    with nginx.connect() as client:
        client.sendall(b"GET /slow HTTP/1.1\r\nHost: a\r\n\r\n")
        assert nginx.upstream.is_slow.wait(60)
    nginx.wait_for_logged(3)
    assert counts(nginx.stop().profile) == (3, 0, 0)


def test_a_slow_client_is_not_blamed_on_the_upstream(nginx):
    with nginx.connect() as client:
        client.sendall(b"GET /fast HTTP/1.1\r\n")
        time.sleep(3 * SLOW)
        client.sendall(b"Host: a\r\n\r\n")
        nginx.wait_for_logged(1)
    why = nginx.stop().profile.worst("request")["why"]
    assert "between the first bytes and the last header" in why
    assert "upstream" not in why


def reload_during_a_request(nginx):
    nginx.get(*["/fast"] * 20)
    slow = threading.Thread(target=nginx.get, args=["/slow"])
    slow.start()
    assert nginx.upstream.is_slow.wait(60)
    nginx.reload()
    slow.join()
    nginx.get(*["/fast"] * 20)
    nginx.wait_for_logged(41)


def test_a_reload_loses_no_request(nginx):
    reload_during_a_request(nginx)
    profile = nginx.stop().profile
    assert counts(profile) == (41, 0, 0)
    assert profile.worst("request")["description"] == "GET /slow"


def test_attaching_to_the_master_follows_its_workers_old_and_new(shop, upstream):
    nginx = Nginx(shop, upstream)
    attached = shop.start(SLOWCALL, "attach", *PRESET, nginx.pid)
    assert "profiling" in attached.stderr.readline()
    reload_during_a_request(nginx)
    attached.send_signal(signal.SIGINT)
    profile = shop.finish(attached).profile
    assert counts(profile) == (41, 0, 0)
    assert ON_THE_UPSTREAM in profile.worst("request")["why"]
    nginx.get("/fast")


@pytest.mark.parametrize("known, other", [(b"nginx/1.22.1", b"nginx/1.23.9"), (b"8,4,8,0011111", b"8,4,8,0011110")])
def test_another_version_or_build_is_refused(shop, known, other):
    program = shop.write("nginx", Path(NGINX).read_bytes().replace(known, other))
    program.chmod(0o755)
    outcome = shop.run(PRESET, program, "-v")
    assert outcome.status == 125
    assert "the preset is for nginx" in outcome.stderr
