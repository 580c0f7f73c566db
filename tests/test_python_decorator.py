"""A decorated function behaves as the plain one."""

import asyncio
import copy
import functools
import gc
import inspect
import pickle
import sys
import textwrap
import traceback
import types
import typing
import weakref
from unittest import mock

import greenlet
import pytest
import slowcall


@pytest.fixture
def frames():
    gc.disable()
    yield slowcall.FrameProfiler(64)
    gc.enable()


def calls(frames):
    return {entry["name"].rpartition(".")[2]: entry["calls"] for entry in frames.snapshot().to_dict()["functions"]}


def only_function(frames):
    (entry,) = frames.snapshot().to_dict()["functions"]
    return entry


def run_script(shop, *parts):
    script = shop.write("script.py", "\n".join(map(textwrap.dedent, parts)))
    return shop.execute(sys.executable, script)


def plain(first: "int", /, second=2, *rest, third, fourth=4, **more) -> "tuple":
    """Takes every kind of parameter."""
    return first, second, rest, third, fourth, more


async def coroutine(first, second=2):
    return first


def generator(first, *, second=2):
    yield first


async def async_generator(first):
    yield first


@types.coroutine
def awaitable_generator(first):
    yield


@slowcall.profile
def decorated(n):
    return n


KINDS = [plain, coroutine, generator, async_generator, awaitable_generator]
QUESTIONS = [
    inspect.isfunction,
    inspect.iscoroutinefunction,
    inspect.isgeneratorfunction,
    inspect.isasyncgenfunction,
    inspect.signature,
    inspect.getfullargspec,
    inspect.getsource,
    inspect.getsourcelines,
    inspect.getfile,
    inspect.getmodule,
    inspect.getdoc,
    typing.get_type_hints,
]


@pytest.mark.parametrize("describe", [None, "{first}", lambda *args, **kwargs: ""], ids=["bare", "format", "callable"])
@pytest.mark.parametrize("function", KINDS)
def test_inspect_gives_the_same_answers(frames, function, describe):
    wrapper = frames.profile(describe=describe)(function)
    assert [ask(wrapper) for ask in QUESTIONS] == [ask(function) for ask in QUESTIONS]


@pytest.mark.parametrize("function", KINDS)
def test_wrong_arguments_raise_the_same_error_at_once(frames, function):
    with pytest.raises(TypeError) as expected:
        function()
    with pytest.raises(TypeError) as raised:
        frames.profile(function)()
    assert str(raised.value) == str(expected.value)


def test_every_kind_of_argument_is_passed_on(frames):
    wrapper = frames.profile(plain)
    assert wrapper(1, third=3) == (1, 2, (), 3, 4, {})
    for rest in [(), (6,), (6, 7), (6, 7, 8), (6, 7, 8, 9)]:
        assert wrapper(1, 5, *rest, third=3) == (1, 5, rest, 3, 4, {})
    assert wrapper(1, 5, 6, third=3, fourth=7, first=8) == (1, 5, (6,), 3, 7, {"first": 8})


def test_a_generator_that_was_made_awaitable_still_is(frames):
    assert inspect.isawaitable(frames.profile(awaitable_generator)(1))


def test_a_callable_description_gets_the_arguments_as_they_were_passed(frames):
    frames.profile(describe=lambda *args, **kwargs: f"{args} {kwargs}")(plain)(1, second=5, third=3)
    assert only_function(frames)["worst"][0]["description"] == "(1,) {'second': 5, 'third': 3}"


def test_a_call_that_raises_is_described_and_keeps_its_exception(frames):
    @frames.profile(describe="{key}")
    def look_up(key):
        return {}[key]

    with pytest.raises(KeyError, match="absent") as raised:
        look_up("absent")
    worst = only_function(frames)["worst"][0]
    assert (worst["description"], worst["outcome"], frames.depth()) == ("absent", "unwound", 0)
    lines = [entry.line for entry in traceback.extract_tb(raised.tb)]
    assert lines == ['look_up("absent")', '@frames.profile(describe="{key}")', "return {}[key]"]


def test_a_call_keeps_no_argument_alive(frames):
    argument = set()
    reference = weakref.ref(argument)
    frames.profile(describe="{first}")(plain)(argument, third=3)
    del argument
    assert reference() is None


def test_autospec_checks_the_arguments():
    with pytest.raises(TypeError):
        mock.create_autospec(decorated)(1, 2)


def test_a_method_patched_with_autospec_gets_its_instance(frames):
    class Till:
        @frames.profile
        def charge(self, amount): ...

    till = Till()
    with mock.patch.object(Till, "charge", autospec=True) as charge:
        till.charge(5)
    assert charge.call_args == mock.call(till, 5)


def test_it_is_pickled_and_copied_by_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert copy.copy(decorated) is decorated
    assert copy.deepcopy(decorated) is decorated


def test_what_it_closes_over_can_be_pickled_for_sending_it_by_value():
    helpers = [cell.cell_contents for cell in decorated.__closure__ if cell.cell_contents is not decorated.__wrapped__]
    assert list(map(type, pickle.loads(pickle.dumps(helpers)))) == list(map(type, helpers))


def test_implicit_class_and_static_methods(frames):
    class Base:
        @frames.profile
        def __new__(cls):
            return super().__new__(cls)

        @frames.profile
        def __init_subclass__(cls, colour):
            cls.colour = colour

        @frames.profile
        def __class_getitem__(cls, item):
            return cls, item

    class Derived(Base, colour="red"):
        pass

    assert (Derived.colour, Derived[int], type(Derived().__new__(Base))) == ("red", (Derived, int), Base)
    assert calls(frames) == {"__new__": 2, "__init_subclass__": 1, "__class_getitem__": 1}


def test_class_and_static_methods(frames):
    class Shop:
        @frames.profile
        @classmethod
        def owner(cls):
            return cls

        @frames.profile
        @staticmethod
        def double(n):
            return 2 * n

    assert (Shop().owner(), Shop().double(2)) == (Shop, 4)
    assert calls(frames) == {"owner": 1, "double": 1}


def test_properties_count_each_access_once(frames):
    class Shop:
        @frames.profile
        @property
        def price(self):
            return self.cents

        @frames.profile
        @price.setter
        def price(self, cents):
            self.cents = cents

        @frames.profile
        @functools.cached_property
        def stock(self):
            return 3

    shop = Shop()
    shop.price = 5
    assert (shop.price, shop.stock, shop.stock) == (5, 3, 3)
    assert calls(frames) == {"price": 2, "stock": 1}


def test_greenlets_may_switch_inside_a_call(frames):
    @frames.profile
    def pause(value):
        greenlet.getcurrent().parent.switch()
        return value

    workers = [greenlet.greenlet(pause) for _ in range(3)]
    for number, worker in enumerate(workers):
        worker.switch(number)
    assert [worker.switch() for worker in workers] == [0, 1, 2]
    assert (calls(frames), frames.depth()) == ({"pause": 3}, 0)


def test_an_unfinished_async_generator_is_closed_once_with_its_loop(frames):
    events = []

    @frames.profile
    async def stream():
        try:
            yield
        finally:
            await asyncio.sleep(0)
            events.append("closed")

    async def start():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: events.append(context["message"]))
        items = stream()
        await anext(items)
        return items

    asyncio.run(start())
    assert events == ["closed"]


def test_reaching_the_recursion_limit_leaves_no_frame_open(frames):
    @frames.profile
    def forever(n):
        return forever(n + 1)

    with pytest.raises(RecursionError):
        forever(0)
    assert frames.depth() == 0


DEEP = """
    import asyncio, sys, slowcall
    sys.setrecursionlimit(1_000_000)
"""


@pytest.mark.skipif(sys.version_info < (3, 11), reason="before Python 3.11 every call uses the C stack")
@pytest.mark.parametrize(
    ("decorator", "parameters", "arguments"),
    [
        ("profile", "n", "n - 1"),
        ("profile(describe='{n}')", "n, *, step=1", "n - step, step=1"),
        ("profile(describe=lambda n: n)", "n, step=1", "n - step"),
        ("profile", "n, *rest, **more", "n - 1, 0, key=0"),
    ],
)
def test_deep_recursion_uses_no_c_stack(shop, decorator, parameters, arguments):
    script = f"""
        @slowcall.{decorator}
        def count({parameters}):
            return n and 1 + count({arguments})
        print(count(100_000), slowcall.frames.depth())
    """
    outcome = run_script(shop, DEEP, script)
    assert (outcome.status, outcome.stdout) == (0, "100000 0\n"), outcome.stderr[-2000:]


@pytest.mark.parametrize(
    ("header", "body", "start"),
    [("def", "yield from forever()", "next"), ("async def", "await forever()", "asyncio.run")],
)
def test_a_recursion_that_needs_the_c_stack_raises_before_it_overflows(shop, header, body, start):
    script = f"""
        @slowcall.profile
        {header} forever():
            {body}
        try:
            {start}(forever())
        except RecursionError:
            print(slowcall.frames.depth())
    """
    outcome = run_script(shop, DEEP, script)
    assert (outcome.status, outcome.stdout) == (0, "0\n"), outcome.stderr[-2000:]


def test_frames_work_in_a_finalizer_at_shutdown(shop):
    script = """
        import os, sys, slowcall

        class Lingering:
            @slowcall.profile(describe=lambda self, write=os.write: write(1, b"call "))
            def __del__(self):
                with self.block:
                    pass

        sys.lingering = Lingering()
        sys.lingering.block = slowcall.frame("block", lambda write=os.write: write(1, b"block "))
    """
    outcome = run_script(shop, script)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "block call ", "")


# The interpreter ends the thread when it wakes in `stay`, which `Lingering` makes sure of.
DAEMON = """
    import ctypes, sys, threading, time, slowcall

    is_inside = threading.Event()

    def stay(*_):
        is_inside.set()
        while True:
            time.sleep(0.001)

    class Staying:
        __del__ = __str__ = __fspath__ = stay

    class Lingering:
        def __del__(self, sleep=time.sleep):
            sleep(0.1)

    def generator():
        yield stay()

    async def coroutine():
        stay()

    async def async_generator():
        yield stay()

    def block(describe=None, body=int):
        with slowcall.frame("block", describe):
            body()

    def report():
        profiler = slowcall.Profiler()
        profiler.instrument("getppid@libc", describe=stay)
        ctypes.CDLL(None).getppid()
        profiler.generate_report()

    sys.lingering = Lingering()
"""


@pytest.mark.parametrize(
    "work",
    [
        "slowcall.profile(stay)()",
        "next(slowcall.profile(generator)())",
        "slowcall.profile(coroutine)().send(None)",
        "anext(slowcall.profile(async_generator)()).send(None)",
        "slowcall.profile(describe=stay)(lambda: 0)()",
        "slowcall.profile(describe=stay)(lambda: 1 / 0)()",
        "slowcall.profile(describe='{value}')(lambda value: 0)(Staying())",
        "block(body=stay)",
        "block(describe=stay)",
        "(slowcall.enter('frame'), slowcall.leave(stay))",
        "slowcall.frame('dropped', Staying()) and 0",
        "slowcall.frames.save(Staying())",
        "report()",
    ],
)
def test_the_interpreter_ends_quietly_around_a_daemon_thread(shop, work):
    start = f"""
        threading.Thread(target=lambda: {work}, daemon=True).start()
        assert is_inside.wait(60)
    """
    outcome = run_script(shop, DAEMON, start)
    assert (outcome.status, outcome.stderr) == (0, "")
