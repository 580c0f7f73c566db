"""Stacks through generated code, and their names from a perf map."""

import http.client

import pytest
from harness import PROGRAMS, SLOWCALL, marked_line, require_perf_events, require_root

HANDLE = ["-f", "handle", "--late", "5ms"]
TIMERS = ["-f", "node::Environment::RunTimers"]
NODE_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
SCRIPT = PROGRAMS / "jit.js"


@pytest.fixture(scope="module")
def program(new_shop):
    return new_shop().build("jit.c", "-g", "-w", "-fno-omit-frame-pointer")


def longest_stack(call):
    return next(stack for stack in call["inside"]["stacks"] if stack.get("frames"))


def names(call):
    return [frame["function"] for frame in longest_stack(call)["frames"]]


def notes(profile):
    return " ".join(profile.get("notes", []))


@pytest.mark.parametrize("mode", ["framed", "frameless", "huge"])
def test_a_stack_goes_through_generated_code(shop, program, mode):
    call = shop.run(HANDLE, program, mode).profile.worst("handle")
    assert names(call)[-4:] == ["work", "first", "handle", "main"]


def test_a_stack_is_cut_where_the_code_does_not_show_its_frame(shop, program):
    call = shop.run(HANDLE, program, "obscure").profile.worst("handle")
    assert names(call)[-1] == "first"
    assert longest_stack(call)["cut"]


def test_a_call_has_the_name_that_its_code_had_then(shop, program):
    calls = shop.run(HANDLE, program, "replaced").profile.function("handle")["worst"]
    assert [names(call)[-3] for call in sorted(calls, key=lambda call: call["started"])] == ["first", "second"]


def test_half_a_line_names_nothing(shop, program):
    assert names(shop.run(HANDLE, program, "half").profile.worst("handle"))[-1] == "work"


@pytest.mark.parametrize(
    ("mode", "fault"),
    [
        ("stale", "is older than the process"),
        ("foreign", "belongs to another user"),
        ("fifo", "is not a regular file"),
        ("link", "is not a regular file"),
        ("alias", "is a hard link"),
    ],
)
def test_a_map_that_is_not_the_programs_is_refused(shop, program, mode, fault):
    if mode == "foreign":
        require_root("to give a file away")
    profile = shop.run(HANDLE, program, mode).profile
    assert "first" not in names(profile.worst("handle"))
    assert fault in notes(profile)


def test_a_name_stays_text(shop, program):
    name = "JS:*\x1b[31m<b> /a.js:1:1"
    outcome = shop.run(HANDLE, "sh", "-c", 'exec "$0" framed "$(cat)"', program, input=name)
    assert "\x1b[31m<b>" in names(outcome.profile.worst("handle"))
    assert "31m" in outcome.stderr
    assert "\x1b" not in outcome.stderr


def test_a_map_is_found_in_the_programs_own_namespaces(shop, program):
    require_root("to make namespaces")
    # The new /tmp may hide the path of the program, so it is run from its folder.
    script = f"cd {program.parent} && mount -t tmpfs none /tmp && exec ./{program.name} framed"
    profile = shop.run(HANDLE, "unshare", "--pid", "--mount", "--fork", "sh", "-c", script).profile
    assert "first" in names(profile.worst("handle"))


def test_links_on_the_way_to_a_map_stay_within_the_programs_root(shop, program):
    require_root("to change the root")
    assert "first" in names(shop.run(HANDLE, program, "jailed").profile.worst("handle"))


def slow_timer(shop, mode, *flags, **options):
    require_perf_events()
    profile = shop.run(TIMERS, "node", *flags, SCRIPT, mode, **options).profile
    return profile.worst(TIMERS[1]), notes(profile)


@pytest.mark.parametrize("mode", ["spin", "parse", "block"])
def test_node_has_its_function_named(shop, mode):
    call, said = slow_timer(shop, mode, env={"NODE_OPTIONS": " ".join(NODE_FLAGS)})
    assert f" in {mode} (defined at {marked_line('jit.js', mode)})" in call["why"]
    assert "--perf-basic-prof" not in said


def test_in_node_only_the_programs_script_is_own(shop):
    call, _ = slow_timer(shop, "block", *NODE_FLAGS)
    stack = longest_stack(call)
    assert [frame["function"] for frame in stack["frames"] if frame.get("own")] == ["block", "tick"]
    assert stack["frames"][-1]["function"] in ["main", "_start"]


def test_node_is_unwound_from_its_builtins_and_regular_expressions(shop):
    call, _ = slow_timer(shop, "mix", "--no-turbo-inlining", *NODE_FLAGS)
    stacks = [stack for stack in call["inside"]["stacks"] if stack.get("frames")]
    chains = [[frame["function"] for frame in stack["frames"] if frame.get("own")] for stack in stacks]
    whole = [stack for stack, chain in zip(stacks, chains, strict=True) if chain[-2:] == ["mix", "tick"]]
    assert sum(stack["time"] for stack in whole) > 0.9 * sum(stack["time"] for stack in stacks)


def test_node_without_a_map_is_told_the_flags(shop):
    call, said = slow_timer(shop, "spin")
    assert "unnamed JIT code" in call["why"]
    assert " ".join(NODE_FLAGS) in said


def test_node_without_interpreted_names_is_told_the_second_flag(shop):
    call, said = slow_timer(shop, "block", NODE_FLAGS[0])
    assert "interpreted JavaScript" in names(call)
    assert NODE_FLAGS[1] in said


def test_a_stall_in_a_node_server_names_the_request_and_the_function(shop):
    require_perf_events()
    server = shop.start(SLOWCALL, "run", "--", "node", *NODE_FLAGS, PROGRAMS / "jit_server.js")
    client = http.client.HTTPConnection("127.0.0.1", int(server.stdout.readline()))
    for path in [*["/"] * 300, "/report", *["/"] * 50, "/quit"]:
        client.request("GET", path)
        client.getresponse().read()
    client.close()
    functions = shop.finish(server).profile["functions"]
    stall = max((call for function in functions for call in function.get("worst", [])), key=lambda call: call["cost"])
    assert "GET /report" in stall["description"]
    assert f" in buildReport (defined at {marked_line('jit_server.js', 'slow')})" in stall["why"]
