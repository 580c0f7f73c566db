"""Each export, opened by its real reader. The profile's names are as hostile as they can be."""

import json
import os
import re
import socket
import urllib.parse
import urllib.request
from pathlib import Path
from xml.etree import ElementTree

import pytest
import slowcall
from harness import ROOT, SLOWCALL, free_port, wait_until

pytestmark = pytest.mark.readers
READERS = Path(os.environ.get("SLOWCALL_READERS", ROOT / "target/readers"))
MARKUP = "</script><img src=x onerror=alert(1)>\"'&"
NAMES = [MARKUP, "semi;colon", "new\nline", "worker 3", b"bad \xff\xfe", "# hash", "kernel_[k]"]
TOTAL_MS = 10 + 500 + 40 + 20 + sum(range(1, len(NAMES) + 1))


@pytest.fixture(scope="module")
def export(new_shop):
    shop = new_shop()
    clock = slowcall.ManualClock()
    frames = slowcall.FrameProfiler(64, clock=clock)
    from_a_long_path = compile("parse(milliseconds)", "/long" * 30, "eval")

    def parse(milliseconds):
        with frames.frame("parse", describe=f"{milliseconds} {MARKUP}\n"):
            clock.advance(milliseconds / 1000)

    with frames.frame("serve", describe=MARKUP):
        clock.advance(0.010)
        for milliseconds in [500, 40, 20]:
            eval(from_a_long_path, {"parse": parse, "milliseconds": milliseconds})
        for milliseconds, name in enumerate(NAMES, 1):
            with frames.frame(name, describe=MARKUP):
                clock.advance(milliseconds / 1000)
    frames.save(shop.folder / "slowcall.json")

    def to(name):
        assert shop.slowcall("report", "-o", name).status == 0
        return shop.folder / name

    return to


def browser(shop, action, file):
    outcome = shop.execute("node", ROOT / "tests/readers/browser.mjs", action, file)
    assert outcome.status == 0, outcome.stderr
    return json.loads(outcome.stdout)


def titles(svg):
    return [title.text for title in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}title")]


@pytest.mark.parametrize(
    "tool",
    [["perl", "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"], [READERS / "bin/inferno-flamegraph"]],
    ids=["flamegraph.pl", "inferno"],
)
def test_flame_graph_tools_read_every_weight(shop, export, tool):
    outcome = shop.execute(*tool, export("out.folded"))
    weights = [int(re.search(r"\(([\d,]+) samples", title)[1].replace(",", "")) for title in titles(outcome.stdout)]
    assert outcome.stderr == ""
    assert sorted(weights) == [1000 * ms for ms in [*range(1, 8), 560, TOTAL_MS, TOTAL_MS]]


@pytest.mark.parametrize(("name", "per_millisecond"), [("out.folded", 1000), ("out.speedscope.json", 10**6)])
def test_speedscope_imports_every_weight(shop, export, name, per_millisecond):
    found = browser(shop, "speedscope", export(name))
    assert found["exported"]["profiles"][0]["endValue"] == TOTAL_MS * per_millisecond
    assert found.get("isValid", True)
    assert len({frame["name"] for frame in found["exported"]["shared"]["frames"]}) == len(NAMES) + 2


def test_go_tool_pprof(shop, export):
    top = shop.execute(
        "go", "tool", "pprof", "-top", "-unit=ms", "-nodefraction=0", "-symbolize=none", export("out.pprof")
    ).stdout
    assert f"100% of {TOTAL_MS}ms total" in top
    assert re.search(r"560ms .* parse", top)
    assert MARKUP in top


def test_perfetto(shop, export):
    found = browser(shop, "perfetto", export("out.trace.json"))
    assert found["faults"] == []
    assert max(duration for _, duration in found["roots"]) == TOTAL_MS * 10**6


def test_xml_is_well_formed_and_keeps_text_as_text(export):
    assert ElementTree.parse(export("out.xml")).find("thread/node/worst-case").text == MARKUP


def test_svg_is_well_formed_and_keeps_text_as_text(export):
    assert any(title.startswith(MARKUP) for title in titles(export("out.svg").read_text()))


def test_prometheus_answers_across_two_processes(shop):
    program = shop.build("serve.c")
    *ports, web = [free_port() for _ in range(3)]
    for port, lines, more in zip(ports, ["0\n" * 90, "300\n" * 10], [[], ["--metrics-args"]], strict=True):
        options = [
            "-f",
            "handle@serve",
            "--describe",
            "handle: {arg0:str}",
            "--metrics",
            port,
            *more,
            "-o",
            f"{port}.json",
        ]
        process = shop.start(SLOWCALL, "run", *options, "--", program)
        process.stdin.write(lines)
        process.stdin.flush()
        assert all(process.stdout.readline() for _ in range(lines.count("\n") + 1))
    silent = [socket.create_connection(("127.0.0.1", ports[0])) for _ in range(200)]
    job = {
        "job_name": "shop",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}],
    }
    flags = [
        f"--config.file={shop.write('prometheus.yml', json.dumps({'scrape_configs': [job]}))}",
        f"--storage.tsdb.path={shop.folder}/data",
    ]
    with open(shop.folder / "log", "w") as log:
        shop.start(
            "prometheus",
            *flags,
            f"--web.listen-address=127.0.0.1:{web}",
            "--enable-feature=exemplar-storage",
            stderr=log,
        )

    def ask(endpoint, query):
        address = f"http://127.0.0.1:{web}/api/v1/{endpoint}?{urllib.parse.urlencode({'query': query})}"
        try:
            return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address))["data"]
        except OSError:
            return {"result": []}

    def value(query):
        return [float(sample["value"][1]) for sample in ask("query", query)["result"]]

    wait_until(lambda: value("sum(slowcall_calls_total)") == [100])
    assert value("histogram_quantile(0.99, sum by (le) (slowcall_call_duration_seconds_bucket))")[0] >= 0.2
    exemplars = [
        (series["seriesLabels"]["instance"], str(series["exemplars"]))
        for series in ask("query_exemplars", "slowcall_call_duration_seconds_bucket")
    ]
    assert {(int(instance.split(":")[1]), "description" in text) for instance, text in exemplars} == {
        (ports[0], False),
        (ports[1], True),
    }
    for connection in silent:
        connection.close()
