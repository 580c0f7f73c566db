"""The C library as installed, the Rust examples, and the XML report beside Frida's."""

import queue
import re

import frida
import pytest
from harness import RELEASE, ROOT

EXAMPLES = RELEASE / "examples"


@pytest.fixture
def installed(shop):
    assert shop.execute(ROOT / "crates/capi/install", "prefix", env={"SLOWCALL_ALREADY_BUILT": "1"}).status == 0
    library = shop.folder / "prefix/lib"

    def flags(*options):
        found = shop.execute("pkg-config", *options, env={"PKG_CONFIG_PATH": str(library / "pkgconfig")})
        return [*found.stdout.split(), f"-Wl,-rpath,{library}"]

    return flags


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_a_cpp_program_built_with_pkg_config(shop, installed, linkage):
    flags = installed("--cflags", "--libs", "slowcall", *["--static"] * (linkage == "static"))
    flags = ["-l:libslowcall.a" if flag == "-lslowcall" and linkage == "static" else flag for flag in flags]
    outcome = shop.execute(shop.build("embedder.cpp", "-Wall", "-Werror", *flags))
    assert outcome.status == 0 and '<worst-case duration="40">rows=40</worst-case>' in outcome.stdout, outcome.stderr
    worst = shop.load("frames.json").worst("request")
    assert (worst["description"], worst["outcome"]) == ("id=7", "unwound")
    assert shop.load("global.json")["misuse"] == {"null pointer or stale handle": 3}


def test_the_lua_module_alone_and_under_slowcall(shop, installed):
    flags = [*installed("--cflags", "lua5.4"), *installed("--cflags", "--libs", "slowcall")]
    shop.build(ROOT / "examples/lua/frames.c", "-Wall", "-Werror", "-shared", "-fPIC", *flags, output="frames.so")
    outcome = shop.run(["-f", "lua_error"], "lua5.4", ROOT / "examples/lua/orders.lua", "json")
    shop.write("own.json", outcome.stdout)
    for profile in [shop.load("own.json"), outcome.profile]:
        assert profile.worst("price")["description"] == "order=617 lines=20000000"
        assert (profile.paths()["import;price"], profile.function("price")["unwound"]) == (1000, 10)
    assert outcome.profile.paths()["import;price;lua_error"] == 10


def test_a_program_that_uses_the_library_works_under_slowcall(shop):
    outcome = shop.run_unchanged(["-f", "hooked_twice::check"], EXAMPLES / "hooked_twice")
    assert "calls 1000, unwound 100, untimed 0, orders 1000" in outcome.stdout
    assert outcome.profile.paths() == {"order": 1000, "order;hooked_twice::check": 1000}
    assert outcome.profile.function("hooked_twice::check")["unwound"] == 100


def test_the_demonstrations_run(shop):
    total, own = map(
        float, re.findall(r"total (\S+) ms, self (\S+) ms", shop.execute(EXAMPLES / "self_time").stdout)[-1]
    )
    assert own >= 15 and total - own >= 70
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
    assert shop.slowcall("report", "--format", "xml").stdout == theirs and theirs.count("<node") >= 6
