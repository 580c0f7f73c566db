"""The Python package, as installed from its wheel."""

import asyncio
import contextlib
import copy
import ctypes
import gc
import inspect
import os
import sqlite3
import sys
import threading

import pytest
import slowcall
from harness import PROGRAMS, wait_until

MS = 1_000_000


@pytest.fixture(autouse=True)
def no_stray_collections():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def clock():
    return slowcall.ManualClock()


@pytest.fixture
def frames(clock):
    return slowcall.FrameProfiler(64, clock=clock)


def rows(frames):
    return {row.path: (row.calls, row.total / MS, row.self_time / MS) for row in frames.paths()}


def function(frames, name):
    return next(entry for entry in frames.snapshot().to_dict()["functions"] if entry["name"] == name)


def test_reference_assertions_1_to_8(frames, clock, capsys):
    with frames.frame("checkout"):
        clock.advance(0.020)
        for name, seconds in [("validate", 0.030), ("charge", 0.010)]:
            frames.enter(name)
            clock.advance(seconds)
            frames.leave()
    expected = {"checkout;validate": (1, 30, 30), "checkout;charge": (1, 10, 10), "checkout": (1, 60, 20)}
    assert list(rows(frames).items()) == list(expected.items())
    for _ in range(50):
        with frames.frame("checkout"), frames.frame("validate"):
            pass
    assert rows(frames)["checkout"][0] == rows(frames)["checkout;validate"][0] == 51
    with copy.copy(frames).frame("refund"):
        pass
    assert len(frames.paths()) == 4 and frames.hot_spots(2)[0].path == "checkout;validate"
    frames.show()
    assert capsys.readouterr().out.startswith("Profiler -- 4 path(s), depth now 0.\n")


def test_reference_assertions_9_to_15_while_the_gil_is_held(tmp_path):
    frames = slowcall.FrameProfiler(64)
    with frames.frame("outer"), frames.frame("hot"):
        frames.start_sampling(0.002)
        assert frames.is_sampling()
        ctypes.PyDLL(None).usleep(1_000_000)
        frames.stop_sampling()
    assert not frames.is_sampling() and frames.ticks() >= 30
    assert frames.folded() == f"outer;hot {frames.ticks()}\n"
    frames.write_folded(tmp_path / "out.folded")
    assert (tmp_path / "out.folded").read_text() == frames.folded()


def test_reference_assertions_16_to_19(frames):
    small = slowcall.FrameProfiler(2)
    for name in ["one", "two", "three"] + ["one"] * 10_000:
        small.enter(name)
        small.leave()
    assert [(row.path, row.calls) for row in small.paths()] == [("one", 10_001), ("_overflow", 2)]
    small.snapshot().assert_budget("one: p50 < 50us")
    for level in range(40):
        frames.enter(f"f{level}")
    assert frames.depth() == 32
    for _ in range(40):
        frames.leave()
    assert frames.depth() == 0


def test_a_worst_call_has_its_description_and_its_stack(frames, clock):
    class Shop:
        @frames.profile(name="handle", describe="order={order.real} rush={rush}")
        def handle(self, order, rush=False):
            """Handles an order."""
            clock.advance(order)
            return 1 / order

    assert Shop().handle(2) == 0.5 and Shop.handle.__doc__ == "Handles an order."
    with pytest.raises(ZeroDivisionError), frames.frame("batch", describe=lambda: 1 / 0):
        clock.advance(1)
        Shop().handle(0, rush=True)
    worst = function(frames, "handle")["worst"][0]
    assert worst["description"] == "order=2 rush=False" and worst["stack"][0]["file"] == __file__
    assert function(frames, "handle")["unwound"] == function(frames, "batch")["unwound"] == 1
    assert frames.snapshot().to_dict()["misuse"] == {"description that panicked or raised": 1}
    with pytest.raises(AssertionError, match="order=2"):
        frames.snapshot().assert_budget("handle: max < 1s")
    with pytest.raises(ValueError, match="parameters are order"):
        frames.profile(describe="{oder}")(lambda order: None)


def test_tasks_that_interleave_keep_their_own_paths_and_times(frames, clock):
    @frames.profile(name="fetch", describe="{id}")
    async def fetch(id):
        clock.advance(0.001)
        await asyncio.sleep(0)
        with frames.frame("parse"):
            clock.advance(0.002)
        return id

    async def request(name):
        with frames.frame(name, describe=name):
            await asyncio.sleep(0)
            return await fetch(name)

    async def both():
        return await asyncio.gather(request("a"), request("b"))

    assert inspect.iscoroutinefunction(fetch) and asyncio.run(both()) == ["a", "b"]
    assert {path: figures[:2] for path, figures in rows(frames).items()} == {
        **{"a": (1, 4), "a;fetch": (1, 3), "a;fetch;parse": (1, 2)},
        **{"b": (1, 6), "b;fetch": (1, 3), "b;fetch;parse": (1, 2)},
    }
    calls = [
        (call["description"], call["cost"], call["busy"], call["polls"]) for call in function(frames, "fetch")["worst"]
    ]
    assert calls == [("b", 5 * MS, 3 * MS, 2), ("a", 4 * MS, 3 * MS, 2)]
    assert frames.snapshot().to_dict()["misuse"] == {}


def test_generators_do_not_swallow_their_consumers(frames, clock):
    @frames.profile(name="produce")
    def produce():
        with frames.frame("open"):
            for item in range(3):
                clock.advance(0.001)
                yield item

    @frames.profile(name="stream")
    async def stream():
        for item in produce():
            yield item

    async def consume():
        async with contextlib.aclosing(stream()) as items:
            return [item async for item in items]

    for _ in produce():
        with frames.frame("consume"):
            clock.advance(0.010)
    assert rows(frames)["consume"] == (3, 30, 30)
    assert (function(frames, "produce")["busy"], function(frames, "produce")["total"]) == (3 * MS, 33 * MS)
    assert asyncio.run(consume()) == [0, 1, 2] and function(frames, "stream")["calls"] == 1
    assert frames.depth() == 0 and frames.snapshot().to_dict()["misuse"] == {}


def test_threads_have_their_own_stacks_and_a_forked_child_its_own_tree(frames):
    shared = frames.frame("shared")

    def work():
        for _ in range(20_000):
            with shared, frames.frame("inner"):
                pass

    threads = [threading.Thread(target=work) for _ in range(4)]
    frames.start_sampling(0.0005)
    with frames.frame("main"):
        [thread.start() for thread in threads]
        if (child := os.fork()) == 0:
            work()
            os._exit(0 if rows(frames)["shared"][0] == 20_000 and not frames.is_sampling() else 1)
        [thread.join() for thread in threads]
    assert os.waitpid(child, 0)[1] == 0 and wait_until(frames.ticks)
    assert {path: row[0] for path, row in rows(frames).items()} == {"main": 1, "shared": 80_000, "shared;inner": 80_000}


def test_a_collection_is_a_child_frame_unless_switched_off(frames):
    for is_on in [False, True]:
        slowcall.show_garbage_collection(is_on)
        with frames.frame("block"):
            gc.collect()
        frames.profile(name="call")(gc.collect)()
        assert set(rows(frames)) == {"block", "call", *["block;<gc>", "call;<gc>"] * is_on}


def test_the_native_profiler():
    address = ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value
    with slowcall.Profiler() as profiler:
        profiler.instrument("sqlite3_prepare_v2", slowcall.WallClock(), describe="{arg1:str}")
        profiler.instrument("sqlite3_step", slowcall.CallCount("sqlite3_result_int64"))
        profiler.instrument(address, describe=lambda time: f"{time / 1000} ms", capture="{arg0:u32}")
        with pytest.raises(slowcall.AlreadyInstrumented):
            profiler.instrument(address)
        with pytest.raises(slowcall.CannotHook, match="no loaded module"):
            profiler.instrument(0)
        sqlite3.connect(":memory:").execute("select abs(-1), abs(-2)")
        ctypes.CDLL(None).usleep(1500)
        report = profiler.generate_report()
    worst = {entry["name"]: entry["worst"][0] for entry in report.to_dict()["functions"]}
    assert worst["sqlite3_prepare_v2"]["description"] == '"select abs(-1), abs(-2)"'
    assert (worst["sqlite3_step"]["cost"], worst["usleep"]["description"]) == (2, "1.5 ms")
    assert 'name="usleep"' in report.to_xml() and "usleep" in str(report)


def test_frames_and_hooks_form_one_tree(shop):
    script = PROGRAMS / "import_orders.py"
    profile = shop.run_unchanged(["-f", "sqlite3_step", "--sample", "1ms"], sys.executable, script).profile
    assert profile.paths()["import-orders;insert;sqlite3_step"] == 1000
    assert profile.worst("import-orders")["description"] == "orders.csv"
    assert profile.worst("import-orders")["children"][0]["name"] in ["insert", "wait"]
    assert next(row["samples"] for row in profile["paths"] if row["path"] == ["import-orders", "wait"]) > 10
    private = shop.run(["--no-args"], sys.executable, script).profile
    assert private.function("insert")["calls"] == 1000 and "orders.csv" not in str(private)
