"""The C library as installed, the Rust examples, and the XML report beside Frida's."""

import os
import queue
import re
from pathlib import Path

import frida
import pytest
from harness import RELEASE, ROOT

EXAMPLES = RELEASE / "examples"


@pytest.fixture(scope="module")
def installed(new_shop):
    shop = new_shop()
    # The variable names an unpacked download.
    prefix = Path(os.environ.get("SLOWCALL_PREFIX", shop.folder / "prefix"))
    if not prefix.exists():
        assert shop.execute(ROOT / "crates/capi/install", prefix, env={"SLOWCALL_ALREADY_BUILT": "1"}).status == 0
    library = prefix / "lib"

    def flags(*options):
        found = shop.execute("pkg-config", *options, env={"PKG_CONFIG_PATH": str(library / "pkgconfig")})
        return [*found.stdout.split(), f"-Wl,-rpath,{library}"]

    return flags


@pytest.fixture(scope="module", params=["shared", "static"])
def embedder(request, new_shop, installed):
    """The workshop in which a C++ program that was built with pkg-config has run."""
    shop = new_shop()
    if request.param == "static":
        flags = installed("--cflags", "--libs", "slowcall", "--static")
        flags[flags.index("-lslowcall")] = "-l:libslowcall.a"
    else:
        flags = installed("--cflags", "--libs", "slowcall")
    outcome = shop.execute(shop.build("embedder.cpp", "-Wall", "-Werror", *flags))
    assert outcome.status == 0, outcome.stderr
    shop.write("stdout", outcome.stdout)
    return shop


def test_a_cpp_program_reports_its_own_hooks(embedder):
    assert '<worst-case duration="40">rows=40</worst-case>' in (embedder.folder / "stdout").read_text()


def test_a_cpp_exception_unwinds_a_frame(embedder):
    worst = embedder.load("frames.json").worst("request")
    assert (worst["description"], worst["outcome"]) == ("id=7", "unwound")


def test_bad_handles_are_counted_as_misuse(embedder):
    assert embedder.load("global.json")["misuse"] == {"null pointer or stale handle": 3}


@pytest.fixture(scope="module")
def lua(new_shop, installed):
    """Two profiles of one run of the Lua example: the module's own, and the command's."""
    shop = new_shop()
    flags = [*installed("--cflags", "lua5.4"), *installed("--cflags", "--libs", "slowcall")]
    shop.build(ROOT / "examples/lua/frames.c", "-Wall", "-Werror", "-shared", "-fPIC", *flags, output="frames.so")
    outcome = shop.run(["-f", "lua_error"], "lua5.4", ROOT / "examples/lua/orders.lua", "json")
    shop.write("own.json", outcome.stdout)
    return {"module": shop.load("own.json"), "command": outcome.profile}


@pytest.mark.parametrize("source", ["module", "command"])
def test_the_slow_lua_call_is_found(lua, source):
    assert lua[source].worst("price")["description"] == "order=617 lines=20000000"


@pytest.mark.parametrize("source", ["module", "command"])
def test_lua_errors_unwind_their_frames(lua, source):
    assert lua[source].paths()["import;price"] == 1000
    assert lua[source].function("price")["unwound"] == 10


def test_a_hook_nests_in_a_lua_frame(lua):
    assert lua["command"].paths()["import;price;lua_error"] == 10


def test_a_program_that_uses_the_library_works_under_slowcall(shop):
    outcome = shop.run_unchanged(["-f", "hooked_twice::check"], EXAMPLES / "hooked_twice")
    assert "calls 1000, unwound 100, untimed 0, orders 1000" in outcome.stdout
    assert outcome.profile.paths() == {"order": 1000, "order;hooked_twice::check": 1000}
    assert outcome.profile.function("hooked_twice::check")["unwound"] == 100


def test_the_self_time_example_tells_its_own_time_from_its_childrens(shop):
    printed = shop.execute(EXAMPLES / "self_time").stdout
    total, own = map(float, re.findall(r"total (\S+) ms, self (\S+) ms", printed)[-1])
    assert own >= 15
    assert total - own >= 70


def test_the_sampling_example_sees_more_of_the_heavy_frame(shop):
    samples = dict(line.split() for line in shop.execute(EXAMPLES / "sampling").stdout.splitlines())
    assert int(samples["round;heavy"]) > int(samples["round;light"]) > 0


def test_the_xml_report_agrees_with_fridas(shop):
    program, names = shop.build("counted_calls.c", "-pthread", "-rdynamic"), ["leaf", "twig", "branch", "cycle"]
    source = """
        const find = name => Process.mainModule.getExportByName(name), profiler = new Profiler();
        const sampler = new CallCountSampler([find("tick")]);
        const describe = args => `n=${args[0].toInt32()}`;
        for (const name of NAMES) profiler.instrument(find(name), sampler, {describe});
        Interceptor.attach(find("finished"), () => send(profiler.generateReport()));
    """.replace("NAMES", str(names))
    messages, pid = queue.Queue(), frida.spawn([str(program)], stdio="pipe")
    try:
        script = frida.attach(pid).create_script(source)
        script.on("message", lambda message, _: messages.put(message))
        script.load()
        frida.resume(pid)
        theirs = messages.get(timeout=60)["payload"]
    finally:
        frida.kill(pid)
    hooks = [word for name in names for word in ["-f", f"{name}@counted_calls"]]
    shop.run([*hooks, "--sampler", "calls:tick@counted_calls", "--describe", "*: n={arg0:i32}"], program)
    assert shop.slowcall("report", "--format", "xml").stdout == theirs
    assert theirs.count("<node") >= 6
