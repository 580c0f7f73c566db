"""`-f py:PATTERN` under `run`, on interpreters that lack our package."""

import re
import sys

import pytest
from harness import PROGRAMS
from pythons import DEBIAN, FREE_THREADED, each_python, marked, python

FOLDER = PROGRAMS / "python_hooks"
ENVIRONMENT = {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONWARNINGS": "ignore"}
one_python = pytest.mark.needs("micromamba")


def run(shop, version, program, *options, unchanged=False):
    method = shop.run_unchanged if unchanged else shop.run
    outcome = method(options, python(version), FOLDER / program, env=ENVIRONMENT)
    print(outcome.stderr[-4000:])
    return outcome


def place(program, mark):
    return f"{program}:{marked(FOLDER / program, mark)}"


@pytest.fixture(scope="module")
def shared(new_shop):
    """Runs a program once for all the tests that give the same words."""
    outcomes = {}

    def outcome_of(*words):
        if words not in outcomes:
            outcomes[words] = run(new_shop(), *words)
            assert outcomes[words].status == 0
        return outcomes[words]

    return outcome_of


@pytest.fixture
def kinds(shared, version):
    return shared(version, "kinds.py", "-f", "py:kinds.*", "-f", "py:colorsys.rgb_to_hls").profile


@each_python(DEBIAN)
def test_every_kind_of_function_is_counted_exactly(kinds):
    looped = "plain decorated logged.<locals>.wrapper fails catches counts_up make_routes.<locals>.route"
    methods = "__init__ __getitem__ method of_class total total#2"
    expected = dict.fromkeys([*looped.split(), *(f"Cart.{name}" for name in methods.split())], 1000)
    expected |= {"recurses": 3000, "in_thread": 5, "in_child": 3, "main": 1, "logged": 1, "make_routes": 1}
    expected["colorsys.rgb_to_hls"] = 1
    if any("__getitem__ was left out" in note for note in kinds.get("notes", [])):
        del expected["Cart.__getitem__"]
    assert {entry["name"].removeprefix("__main__."): entry["calls"] for entry in kinds["functions"]} == expected


@each_python()
def test_every_call_is_timed(kinds):
    for function in kinds["functions"]:
        assert sum(count for _, _, count in function["histogram"]) == function["calls"], function["name"]


@each_python()
def test_only_a_call_that_raises_is_unwound(kinds):
    assert {entry["name"]: entry["unwound"] for entry in kinds["functions"] if entry["unwound"]} == {
        "__main__.fails": 1000
    }


@each_python()
def test_calls_nest(kinds):
    assert kinds.paths()["__main__.main;__main__.catches;__main__.fails"] == 1000


@each_python()
def test_a_worst_call_has_its_python_callers(shared, version):
    stack = shared(version, "values.py", "-f", "py:pause").profile.worst("__main__.pause")["stack"]
    assert [(frame["function"], frame["line"]) for frame in stack] == [
        (name, marked(FOLDER / "values.py", f"in {name}")) for name in ("serve", "<module>")
    ]


@each_python(DEBIAN)
def test_the_program_cannot_tell(shop, version):
    outcome = run(shop, version, "witness.py", "-f", "py:*", unchanged=True)
    assert outcome.profile.function("__main__.deepest")["calls"] > 900
    assert ("stood aside" in outcome.stderr.replace("\n  ", " ")) == (version in ("3.11", DEBIAN))


@each_python()
def test_arguments_are_shown_by_name(shared, version):
    profile = shared(version, "values.py", "-f", "py:values.*", "--max-string", "24").profile
    assert [profile.worst(f"__main__.{name}")["description"] for name in ("scalars", "awkward", "starred")] == [
        r'scalars(number=7, ratio=0.5, truth=True, nothing=None, text="café \"€\" 🙂\x1b", data=b"\x00\xff") = -7',
        f'awkward(huge=<int>, long="{"x" * 24}"..., cyclic=list[len 1], nosy=<Nosy>, subclass="sub", surrogate="�")',
        "starred(first=1, key=4, rest=tuple[len 2], more=dict[len 1])",
    ]


@each_python()
def test_an_argument_is_shown_as_it_was_passed(shop, version):
    profile = run(shop, version, "values.py", "-f", "py:rebinds", "--cut-after", "token").profile
    assert profile.descriptions("__main__.rebinds") == ['rebinds(secret="hunter2 token"...) = <function>']


@each_python()
def test_attributes_are_read_without_running_the_programs_code(shop, version):
    holes = {
        "nosy.itself.itself.path": '"/cart"',
        "nosy.shared:text": "of the class",
        "nosy.computed": "?",
        "nosy.missing": "?",
        "slotted.path": '"/slot"',
        "slotted.unset": "?",
        "point.y": "2",
        "point.0": "1",
        "point.2": "?",
        "environ.PATH_INFO": '"/wsgi"',
        "trap.path": "?",
        "half_built.path": "?",
        "unknown": "?",
    }
    rule = "py:attributes: " + "|".join(f"{{{hole}}}" for hole in holes)
    outcome = run(shop, version, "values.py", "-f", "py:values.*", "--describe", rule)
    assert outcome.stdout == ""
    assert outcome.profile.descriptions("__main__.attributes") == ["|".join(holes.values())]


@each_python()
def test_the_keys_of_attributes_are_not_asked_to_compare_themselves(shop, version):
    rule = "py:handle: " + "".join(f"{{holders.{index}.name}}" for index in range(7))
    outcome = run(shop, version, "keys.py", "-f", "py:handle", "--describe", rule)
    assert (outcome.stdout, outcome.profile.descriptions("__main__.handle")) == ("", ["????111"])


@pytest.fixture
def served(shared, version):
    rules = ["--by", "py:serve: {path|digits} {ret}", "--describe-after", "py:serve: {path:text} gave {status}"]
    return shared(version, "values.py", "-f", "py:serve", *rules).profile


@each_python()
def test_calls_are_grouped(served):
    groups = served.function("__main__.serve")["groups"]
    assert [(group["key"], group["calls"]) for group in groups] == [('"/item/?" 200', 75), ('"/home" 200', 25)]


@each_python()
def test_a_local_variable_can_describe_a_call_at_its_end(served):
    assert served.worst("__main__.serve")["description"] == "/item/7 gave 200"


@one_python
def test_a_length_is_grouped_by_powers_of_two(shop):
    profile = run(shop, "3.12", "values.py", "-f", "py:serve", "--by", "py:serve: {rows|pow2}").profile
    assert {group["key"]: group["calls"] for group in profile.function("__main__.serve")["groups"]}[
        "list[len 32..63]"
    ] == 32


@one_python
def test_a_callers_arguments_are_context(shop):
    profile = run(shop, "3.12", "values.py", "-f", "py:serve", "-f", "py:values.inner").profile
    assert re.fullmatch(r'serve\(path="/.*", rows=list\[len \d+\]\)', *profile.worst("__main__.inner")["context"])


@each_python()
def test_no_args_leaves_no_value(shop, version):
    rules = ["--describe", "py:rebinds: {secret}", "--by", "py:serve: {path}"]
    outcome = run(shop, version, "values.py", "-f", "py:*", *rules, "--no-args", "--no-source")
    assert outcome.profile.function("__main__.serve")["calls"] == 100
    assert not re.search("/item/9|x{100}|len 99", (shop.folder / "slowcall.json").read_text() + outcome.stderr)


@pytest.fixture
def coroutines(shared, version):
    chosen = [word for name in ("waits", "blocks", "hangs", "streams") for word in ("-f", f"py:{name}")]
    return shared(version, "coroutines.py", *chosen).profile


@each_python()
def test_a_coroutine_is_timed_from_its_first_step_to_its_last(coroutines):
    worst = coroutines.worst("__main__.waits")
    assert (worst["description"], worst["polls"]) == ("waits(number=70)", 4)
    assert worst["busy"] < 0.1e9 < 0.19e9 < worst["cost"]


@each_python()
def test_the_worst_coroutine_says_where_it_waited(coroutines):
    outer, inner = (place("coroutines.py", mark) for mark in ("outer wait", "inner wait"))
    assert re.search(rf"waiting at waits \({outer}\) . fetch \({inner}\)", coroutines.worst("__main__.waits")["why"])


@each_python()
def test_a_step_that_blocks_is_sampled(coroutines):
    assert place("coroutines.py", "blocking") in coroutines.worst("__main__.blocks")["why"]


@each_python()
def test_a_cancelled_coroutine_is_unwound(coroutines):
    worst = coroutines.worst("__main__.hangs")
    assert worst["outcome"] == "unwound"
    assert (worst["awaits"][0]["path"][0], worst["awaits"][0]["cancelled"]) == (
        f"hangs ({place('coroutines.py', 'cancelled')})",
        True,
    )


@each_python()
def test_an_asynchronous_generator_is_one_call(coroutines):
    function = coroutines.function("__main__.streams")
    assert (function["calls"], function["polls"], function["unwound"]) == (1, 7, 0)


@pytest.fixture(params=[[], ["-f", "py:relays", "-f", "py:fetch"]], ids=["outermost", "nested"])
def throws(shared, version, request):
    return shared(
        version, "throws.py", "-f", "py:retries", "-f", "py:blocks", "-f", "py:returns", *request.param
    ).profile


@each_python()
@pytest.mark.parametrize(("name", "mark"), [("retries", "back-off"), ("returns", "after a return")])
def test_a_wait_after_a_caught_throw_has_its_own_line(throws, name, mark):
    worst = throws.worst(f"__main__.{name}")
    waited = sum(wait["time"] for wait in worst["awaits"] if place("throws.py", mark) in wait["path"][-1])
    assert waited > 0.19e9
    assert (worst["polls"], worst["busy"] < 0.15e9) == (3, True)


@each_python()
def test_the_handler_of_a_throw_is_busy_time(throws):
    assert throws.worst("__main__.blocks")["busy"] > 0.19e9


def hazard(shop, interpreter, name):
    outcome = shop.run(["-f", "py:hazards.*"], interpreter, FOLDER / "hazards.py", name, env=ENVIRONMENT)
    assert (outcome.status, outcome.stdout) == (0, "done\n"), outcome.stderr
    return outcome.profile


@each_python()
def test_the_calls_of_daemon_threads_stay_in_flight(shop, version):
    profile = hazard(shop, python(version), "daemons")
    assert [call["path"][0] for call in profile["in_flight"]] == ["__main__.spin"] * 4


@each_python()
def test_an_exception_from_a_signal_handler_unwinds_each_call(shop, version):
    spin = hazard(shop, python(version), "interrupts").function("__main__.spin")
    assert spin["unwound"] == spin["calls"] > 0


@each_python()
def test_generators_that_find_no_room_are_counted(shop, version):
    steps = hazard(shop, python(version), "abandons").function("__main__.steps")
    assert (steps["calls"], steps["untimed_reasons"]) == (20_000, {"too_many_open": 20_000 - 16_383})


@each_python()
def test_a_generator_that_goes_on_in_both_sides_of_a_fork_is_timed_once(shop, version):
    steps = hazard(shop, python(version), "forks").function("__main__.steps")
    assert (steps["calls"], sum(count for _, _, count in steps["histogram"])) == (1, 1)


@each_python()
def test_a_generator_that_never_started_is_no_call(shop, version):
    steps = hazard(shop, python(version), "reuses").function("__main__.steps")
    assert steps["calls"] == 1
    assert all(call["cost"] < 0.19e9 for call in steps["worst"])


@each_python()
def test_hooks_outlast_subinterpreters(shop, version):
    assert hazard(shop, python(version), "subinterpreters").function("__main__.work")["calls"] == 3


@pytest.mark.needs("greenlet")
def test_greenlets_that_end_out_of_order_are_untimed(shop):
    task = hazard(shop, sys.executable, "greenlets").function("__main__.greenlets.<locals>.task")
    assert (task["calls"], task["untimed_reasons"]) == (10, {"stack_switch": 9})


@one_python
def test_a_budget_takes_a_python_pattern(shop):
    run(shop, "3.12", "values.py", "-f", "py:serve")
    checked = shop.slowcall("check", "--budget", "py:values.serve: max < 1ms")
    assert (checked.status, 'serve(path="/item/7"' in checked.stdout) == (1, True)


@each_python()
def test_an_embedded_interpreter_is_hooked_in_each_of_its_lives(shop, version):
    home = python(version).parent.parent
    library = home / "lib" / f"libpython{version}.so"
    program = shop.build(FOLDER / "embedder.c")
    outcome = shop.run_unchanged(["-f", "py:handle"], program, library, env={**ENVIRONMENT, "PYTHONHOME": str(home)})
    assert outcome.profile.function("__main__.handle")["calls"] == 20


@one_python
def test_a_virtual_environment_behind_a_script_is_hooked(shop):
    assert shop.execute(python("3.13"), "-m", "venv", "--without-pip", "venv").status == 0
    outcome = shop.run(["-f", "py:plain"], "sh", "-c", f"venv/bin/python -S {FOLDER}/kinds.py", env=ENVIRONMENT)
    assert outcome.profile.function("__main__.plain")["calls"] == 1000


@one_python
def test_native_calls_nest_in_python_calls(shop):
    profile = run(shop, "3.12", "values.py", "-f", "py:serve", "-f", "clock_nanosleep").profile
    assert profile.paths()["__main__.serve;clock_nanosleep"] == 1


@one_python
def test_skip_leaves_functions_out(shop):
    profile = run(shop, "3.12", "kinds.py", "-f", "py:Cart.*@kinds.py", "--skip", "py:__*", "--skip", "total").profile
    assert [entry["name"] for entry in profile["functions"]] == ["__main__.Cart.method", "__main__.Cart.of_class"]


@one_python
def test_a_pattern_that_matches_nothing_gets_near_names(shop):
    outcome = run(shop, "3.12", "kinds.py", "-f", "py:Cart.metod")
    assert outcome.status == 125
    assert "Did you mean py:__main__.Cart.method" in outcome.stderr


@one_python
def test_a_function_that_is_never_called_is_no_error(shop):
    outcome = run(shop, "3.12", "kinds.py", "-f", "py:never")
    assert (outcome.status, outcome.profile["notes"]) == (
        0,
        ["`py:never` matches __main__.never, but no call of it was seen."],
    )


@one_python
def test_a_free_threaded_build_is_named_and_native_hooks_go_on(shop):
    profile = run(shop, FREE_THREADED, "values.py", "-f", "py:serve", "-f", "clock_nanosleep").profile
    assert re.search("free-threaded build of CPython 3.14.*were not hooked", " ".join(profile["notes"]))
    assert profile.function("clock_nanosleep")["calls"] == 1


def test_a_program_without_python_is_told_so(shop):
    outcome = shop.run(["-f", "py:handle"], "true")
    assert (outcome.status, "no process had a CPython" in outcome.stderr) == (125, True)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--describe", "py:handle: {[arg0+8]:str}"], "name a parameter"),
        (["--sampler", "py:handle: cpu"], "ranked by wall time"),
        (["--idle", "py:wait"], "take native functions"),
        (["-f", "py:"], "the pattern is empty"),
    ],
)
def test_an_option_that_python_functions_cannot_follow_is_refused(shop, option, message):
    outcome = shop.run(["-f", "py:handle", *option], "echo", "started")
    assert (outcome.stdout, message in outcome.stderr) == ("", True)


def test_list_shows_the_functions_of_a_file(shop):
    listed = shop.slowcall("list", "-f", "py:rout*", FOLDER / "kinds.py")
    assert listed.stdout.split() == ["py:kinds.make_routes.<locals>.route", "kinds.py"]


def test_list_shows_the_functions_of_a_package(shop):
    (shop.folder / "store").mkdir()
    shop.write("store/__init__.py", "def open(): pass")
    shop.write("store/cart.py", "class Cart:\n  async def pay(): pass")
    assert shop.slowcall("list", "store").stdout.split()[::2] == ["py:store.open", "py:store.cart.Cart.pay"]
