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
from harness import PROGRAMS, Profile, wait_until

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


@pytest.fixture
def checkout(frames, clock):
    with frames.frame("checkout"):
        clock.advance(0.020)
        for name, seconds in [("validate", 0.030), ("charge", 0.010)]:
            frames.enter(name)
            clock.advance(seconds)
            frames.leave()
    return frames


def test_paths_have_their_calls_total_and_self_time_in_order(checkout):
    expected = {"checkout;validate": (1, 30, 30), "checkout;charge": (1, 10, 10), "checkout": (1, 60, 20)}
    assert list(rows(checkout).items()) == list(expected.items())


def test_a_repeated_path_keeps_its_one_row(checkout):
    for _ in range(50):
        with checkout.frame("checkout"), checkout.frame("validate"):
            pass
    calls = {row.path: row.calls for row in checkout.paths()}
    assert calls == {"checkout": 51, "checkout;validate": 51, "checkout;charge": 1}


def test_a_copy_records_into_the_same_tree(checkout):
    with copy.copy(checkout).frame("refund"):
        pass
    assert rows(checkout)["refund"] == (1, 0, 0)


def test_hot_spots_are_ranked_by_self_time(checkout):
    assert [row.path for row in checkout.hot_spots(2)] == ["checkout;validate", "checkout"]


def test_show_starts_with_the_paths_and_the_depth(checkout, capsys):
    checkout.show()
    assert capsys.readouterr().out.startswith("Profiler -- 3 path(s), depth now 0.\n")


def test_is_sampling_follows_start_and_stop(frames):
    frames.start_sampling(0.002)
    assert frames.is_sampling()
    frames.stop_sampling()
    assert not frames.is_sampling()


@pytest.fixture(scope="module")
def sampled():
    """A profiler that has sampled one stack for a second, in which the GIL was held."""
    frames = slowcall.FrameProfiler(64)
    with frames.frame("outer"), frames.frame("hot"):
        frames.start_sampling(0.002)
        ctypes.PyDLL(None).usleep(1_000_000)
        frames.stop_sampling()
    return frames


def test_samples_are_taken_while_the_gil_is_held(sampled):
    assert sampled.ticks() >= 30


def test_folded_stacks_hold_every_sample(sampled):
    assert sampled.folded() == f"outer;hot {sampled.ticks()}\n"


def test_folded_stacks_can_be_written_to_a_file(sampled, tmp_path):
    sampled.write_folded(tmp_path / "out.folded")
    assert (tmp_path / "out.folded").read_text() == sampled.folded()


@pytest.fixture
def full():
    frames = slowcall.FrameProfiler(2)
    for name in ["one", "two", "three"] + ["one"] * 10_000:
        frames.enter(name)
        frames.leave()
    return frames


def test_paths_beyond_the_capacity_go_under_overflow(full):
    assert [(row.path, row.calls) for row in full.paths()] == [("one", 10_001), ("_overflow", 2)]


def test_an_empty_frame_is_cheap(full):
    full.snapshot().assert_budget("one: p50 < 50us")


def test_frames_beyond_the_greatest_depth_still_balance(frames):
    for level in range(40):
        frames.enter(f"f{level}")
    assert frames.depth() == 32
    for _ in range(40):
        frames.leave()
    assert frames.depth() == 0


@pytest.fixture
def handler(frames, clock):
    class Handler:
        @frames.profile(name="handle", describe="order={order.real} rush={rush}")
        def handle(self, order, rush=False):
            """Handles an order."""
            clock.advance(order)
            return 1 / order

    return Handler()


def test_a_decorated_method_keeps_its_result(handler):
    assert handler.handle(2) == 0.5


def test_a_decorated_method_keeps_its_docstring(handler):
    assert handler.handle.__doc__ == "Handles an order."


def test_a_worst_call_has_its_description(frames, handler):
    handler.handle(2)
    handler.handle(1, rush=True)
    assert function(frames, "handle")["worst"][0]["description"] == "order=2 rush=False"


def test_a_worst_call_has_its_stack(frames, handler):
    handler.handle(2)
    assert function(frames, "handle")["worst"][0]["stack"][0]["file"] == __file__


def test_an_exception_unwinds_each_frame_that_it_passes(frames, handler):
    with pytest.raises(ZeroDivisionError), frames.frame("batch"):
        handler.handle(0)
    assert function(frames, "handle")["unwound"] == 1
    assert function(frames, "batch")["unwound"] == 1


def test_a_description_that_raises_is_misuse_and_hides_no_exception(frames, clock):
    with pytest.raises(KeyError), frames.frame("batch", describe=lambda: 1 / 0):
        clock.advance(1)
        raise KeyError
    assert frames.snapshot().to_dict()["misuse"] == {"description that panicked or raised": 1}


def test_a_broken_budget_names_the_worst_call(frames, handler):
    handler.handle(2)
    with pytest.raises(AssertionError, match="order=2"):
        frames.snapshot().assert_budget("handle: max < 1s")


def test_a_template_with_an_unknown_parameter_is_refused(frames):
    with pytest.raises(ValueError, match="parameters are order"):
        frames.profile(describe="{oder}")(lambda order: None)


@pytest.fixture
def fetch(frames, clock):
    @frames.profile(name="fetch", describe="{id}")
    async def fetch(id):
        clock.advance(0.001)
        await asyncio.sleep(0)
        with frames.frame("parse"):
            clock.advance(0.002)
        return id

    return fetch


@pytest.fixture
def interleaved(frames, fetch):
    """The profiler, after two tasks have taken turns to fetch."""

    async def request(name):
        with frames.frame(name, describe=name):
            await asyncio.sleep(0)
            return await fetch(name)

    async def both():
        return await asyncio.gather(request("a"), request("b"))

    assert asyncio.run(both()) == ["a", "b"]
    return frames


def test_a_decorated_coroutine_function_is_still_one(fetch):
    assert inspect.iscoroutinefunction(fetch)


def test_tasks_that_interleave_keep_their_own_paths_and_times(interleaved):
    assert {path: figures[:2] for path, figures in rows(interleaved).items()} == {
        **{"a": (1, 4), "a;fetch": (1, 3), "a;fetch;parse": (1, 2)},
        **{"b": (1, 6), "b;fetch": (1, 3), "b;fetch;parse": (1, 2)},
    }


def test_a_tasks_worst_call_has_its_busy_time_and_its_polls(interleaved):
    worst = function(interleaved, "fetch")["worst"]
    calls = [(call["description"], call["cost"], call["busy"], call["polls"]) for call in worst]
    assert calls == [("b", 5 * MS, 3 * MS, 2), ("a", 4 * MS, 3 * MS, 2)]


def test_tasks_that_interleave_are_no_misuse(interleaved):
    assert interleaved.snapshot().to_dict()["misuse"] == {}


@pytest.fixture
def produce(frames, clock):
    @frames.profile(name="produce")
    def produce():
        with frames.frame("open"):
            for item in range(3):
                clock.advance(0.001)
                yield item

    return produce


@pytest.fixture
def consumed(frames, clock, produce):
    for _ in produce():
        with frames.frame("consume"):
            clock.advance(0.010)
    return frames


def test_a_generator_does_not_swallow_its_consumer(consumed):
    assert rows(consumed)["consume"] == (3, 30, 30)


def test_a_generator_is_busy_only_while_it_runs(consumed):
    produce = function(consumed, "produce")
    assert (produce["busy"], produce["total"]) == (3 * MS, 33 * MS)


def test_a_generator_leaves_no_frame_open(consumed):
    assert consumed.depth() == 0
    assert consumed.snapshot().to_dict()["misuse"] == {}


def test_an_async_generator_over_a_generator_is_one_whole_call(frames, produce):
    @frames.profile(name="stream")
    async def stream():
        for item in produce():
            yield item

    async def consume():
        async with contextlib.aclosing(stream()) as items:
            return [item async for item in items]

    assert asyncio.run(consume()) == [0, 1, 2]
    assert function(frames, "stream")["calls"] == 1
    assert frames.depth() == 0
    assert frames.snapshot().to_dict()["misuse"] == {}


def enter_often(frames, frame):
    for _ in range(20_000):
        with frame, frames.frame("inner"):
            pass


@contextlib.contextmanager
def busy_threads(frames, frame):
    """Four threads enter one frame object, while they are sampled and this thread is in a frame of its own."""
    threads = [threading.Thread(target=enter_often, args=(frames, frame)) for _ in range(4)]
    frames.start_sampling(0.0005)
    with frames.frame("main"):
        for thread in threads:
            thread.start()
        yield
        for thread in threads:
            thread.join()


def test_threads_have_their_own_stacks(frames):
    with busy_threads(frames, frames.frame("shared")):
        wait_until(frames.ticks)
    assert {row.path: row.calls for row in frames.paths()} == {"main": 1, "shared": 80_000, "shared;inner": 80_000}


def test_a_child_that_is_forked_among_threads_has_its_own_tree(frames):
    shared = frames.frame("shared")
    with busy_threads(frames, shared):
        if (child := os.fork()) == 0:
            enter_often(frames, shared)
            os._exit(0 if rows(frames)["shared"][0] == 20_000 and not frames.is_sampling() else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert rows(frames)["shared"][0] == 80_000
    wait_until(frames.ticks)


def test_a_collection_is_a_child_frame_unless_switched_off(frames):
    for is_on in [False, True]:
        slowcall.show_garbage_collection(is_on)
        with frames.frame("block"):
            gc.collect()
        frames.profile(name="call")(gc.collect)()
        assert set(rows(frames)) == {"block", "call", *["block;<gc>", "call;<gc>"] * is_on}


USLEEP = ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value


@pytest.fixture(scope="module")
def native_report():
    with slowcall.Profiler() as profiler:
        profiler.instrument("sqlite3_prepare_v2", slowcall.WallClock(), describe="{arg1:str}")
        profiler.instrument("sqlite3_step", slowcall.CallCount("sqlite3_result_int64"))
        profiler.instrument(USLEEP, describe=lambda time: f"{time / 1000} ms", capture="{arg0:u32}")
        sqlite3.connect(":memory:").execute("select abs(-1), abs(-2)")
        ctypes.CDLL(None).usleep(1500)
        return profiler.generate_report()


def test_a_template_describes_a_native_call(native_report):
    worst = Profile(native_report.to_dict()).worst("sqlite3_prepare_v2")
    assert worst["description"] == '"select abs(-1), abs(-2)"'


def test_a_callable_describes_a_native_call(native_report):
    assert Profile(native_report.to_dict()).worst("usleep")["description"] == "1.5 ms"


def test_a_native_call_can_cost_its_calls_of_another_function(native_report):
    assert Profile(native_report.to_dict()).worst("sqlite3_step")["cost"] == 2


def test_a_native_report_can_be_xml(native_report):
    assert 'name="usleep"' in native_report.to_xml()


def test_a_native_report_can_be_text(native_report):
    assert "usleep" in str(native_report)


def test_a_function_cannot_be_instrumented_twice():
    with slowcall.Profiler() as profiler:
        profiler.instrument(USLEEP)
        with pytest.raises(slowcall.AlreadyInstrumented):
            profiler.instrument(USLEEP)


def test_an_address_outside_every_module_cannot_be_instrumented():
    with slowcall.Profiler() as profiler, pytest.raises(slowcall.CannotHook, match="no loaded module"):
        profiler.instrument(0)


@pytest.fixture(scope="module")
def imported(new_shop):
    options = ["-f", "sqlite3_step", "--sample", "1ms"]
    return new_shop().run_unchanged(options, sys.executable, PROGRAMS / "import_orders.py").profile


def test_frames_and_hooks_form_one_tree(imported):
    assert imported.paths()["import-orders;insert;sqlite3_step"] == 1000


def test_the_command_gets_a_frames_description(imported):
    assert imported.worst("import-orders")["description"] == "orders.csv"


def test_the_command_gets_a_frames_children(imported):
    assert imported.worst("import-orders")["children"][0]["name"] in ["insert", "wait"]


def test_the_command_samples_frames(imported):
    assert next(row["samples"] for row in imported["paths"] if row["path"] == ["import-orders", "wait"]) > 10


def test_no_args_drops_a_frames_description(shop):
    profile = shop.run(["--no-args", "--no-source"], sys.executable, PROGRAMS / "import_orders.py").profile
    assert profile.function("insert")["calls"] == 1000
    assert "orders.csv" not in str(profile)
