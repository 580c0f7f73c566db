"""`-f py:PATTERN` on running interpreters, and on Flask and FastAPI under their usual servers."""

import os
import signal
import sys

import pytest
from harness import SLOWCALL, free_port, wait_until
from pythons import DEBIAN, each_python, marked, python
from test_attach import ask, attach, code, detach
from test_python_hooks import ENVIRONMENT, FOLDER, one_python
from test_python_services import FOLDER as SHOPS
from test_python_services import SERVERS, SLOW_PATH, is_serving
from test_stalls_in_servers import get, load

ROUNDS = int(os.environ.get("SLOWCALL_TEST_ROUNDS", 25))


def rival(shop, version, preparation="pass"):
    """The process, and what it holds at first."""
    shop.build(FOLDER / "evaluator.c", "-shared", "-fPIC", output="evaluator.so")
    process = shop.start(python(version), FOLDER / "rival.py", preparation, env=ENVIRONMENT)
    return process, process.stdout.readline().strip()


@each_python(DEBIAN)
def test_each_attach_counts_its_own_calls_and_leaves_the_interpreter_as_it_was(shop, version):
    process, state = rival(shop, version)
    before = code(process.pid)
    for name, calls in [("state", 1), ("handle", 100), ("state", 1), ("handle", 100)]:
        attached = attach(shop, process.pid, "-f", f"py:{name}")
        assert ask(process, "") != state
        profile = detach(shop, attached)
        assert [(entry["name"], entry["calls"]) for entry in profile["functions"]] == [(f"__main__.{name}", calls)]
    assert ask(process, "") == state
    assert code(process.pid) == before


@each_python()
def test_a_process_that_waits_inside_a_chosen_call_is_restored(shop, version):
    process, state = rival(shop, version)
    attached = attach(shop, process.pid, "-f", "py:waits")
    assert ask(process, "wait") == "waiting"
    assert [call["description"] for call in detach(shop, attached)["in_flight"]] == ["waits()"]
    assert ask(process, "go on") == state


@each_python()
def test_another_tools_frame_evaluator_is_left_in_place(shop, version):
    process, state = rival(shop, version, "take_evaluator()")
    attached = attach(shop, process.pid, "-f", "py:handle")
    assert ask(process, "") == state
    attached.send_signal(signal.SIGINT)
    assert "has Python's frame evaluator" in shop.finish(attached).stderr
    assert ask(process, "") == state


@one_python
def test_an_evaluator_that_comes_later_is_named(shop):
    shop.build(FOLDER / "evaluator.c", "-shared", "-fPIC", output="evaluator.so")
    outcome = shop.run(["-f", "py:rival.*"], python("3.11"), FOLDER / "rival.py", "take_evaluator()", input="\n")
    assert "took Python's frame evaluator" in " ".join(outcome.profile["notes"])


@one_python
def test_other_tools_ids_are_left_in_place(shop):
    process, state = rival(shop, "3.13", "take_ids(3, 4, 5)")
    attached = attach(shop, process.pid, "-f", "py:handle")
    assert ask(process, "") == state
    attached.send_signal(signal.SIGINT)
    assert "ids 3, 4 and 5 of sys.monitoring" in shop.finish(attached).stderr


@one_python
def test_a_free_id_is_found(shop):
    process, _ = rival(shop, "3.13", "take_ids(4, 5)")
    attached = attach(shop, process.pid, "-f", "py:handle")
    assert "[None, None, None, 'slowcall', 'rival', 'rival']" in ask(process, "")
    assert detach(shop, attached).function("__main__.handle")["calls"] == 100


@one_python
def test_an_audit_hook_may_refuse(shop):
    process, state = rival(shop, "3.13", "sys.addaudithook(lambda event, _: 'monitoring' in event and 1 / 0)")
    attached = attach(shop, process.pid, "-f", "py:handle")
    assert ask(process, "") == state
    attached.send_signal(signal.SIGINT)
    assert "An audit hook" in shop.finish(attached).stderr


@each_python(DEBIAN)
def test_list_shows_the_functions_of_a_process(shop, version):
    process, _ = rival(shop, version)
    listed = shop.slowcall("list", "-f", "py:take_*", "--pid", process.pid)
    assert listed.stdout.split()[::2] == ["py:__main__.take_evaluator", "py:__main__.take_ids"]


@one_python
def test_a_misspelt_name_gets_near_names_from_the_process(shop):
    process, _ = rival(shop, "3.12")
    outcome = shop.slowcall("attach", "-f", "py:take_idz", "--for", "10ms", process.pid)
    assert (outcome.status, "Did you mean py:__main__.take_ids" in outcome.stderr) == (125, True)


@one_python
@pytest.mark.needs("tmux")
def test_the_live_view_shows_a_python_call_in_flight(shop):
    process, state = rival(shop, "3.13")
    shop.tmux("new-session", "-d", "-x", "160", "-y", "40", f"{SLOWCALL} top -f py:waits -f py:state {process.pid}")
    try:
        wait_until(lambda: ask(process, "") != state)
        assert ask(process, "wait") == "waiting"
        shop.wait_for_screen("__main__.state", "__main__.waits")
    finally:
        shop.tmux("kill-server")


def serve(shop, name, *prefix):
    port = free_port()
    interpreter = os.environ.get("SLOWCALL_SERVER_PYTHON", sys.executable)
    environment = {"PYTHONPATH": str(SHOPS), "PYTHONDONTWRITEBYTECODE": "1"}
    server = shop.start(*prefix, interpreter, "-m", *SERVERS[name][1].format(port=port).split(), env=environment)
    wait_until(lambda: is_serving(port))
    return server, port


@pytest.mark.parametrize("mode", ["run", "attach"])
@pytest.mark.parametrize("name", SERVERS)
def test_a_slow_request_is_named_with_its_line(shop, name, mode):
    program = SERVERS[name][0]
    module = program.removesuffix(".py")
    options = ["-f", f"py:{module}.user"]
    server, port = serve(shop, name, *([SLOWCALL, "run", *options, "--"] if mode == "run" else []))
    profiler = server if mode == "run" else attach(shop, server.pid, "--children", *options)
    get(port, *["/users/ada"] * 200, SLOW_PATH, "/users/ada")
    profiler.send_signal(signal.SIGTERM)
    worst = shop.finish(profiler).profile.worst(f"{module}.user")
    assert worst["description"].startswith(f'user(name="{SLOW_PATH.removeprefix("/users/")}")')
    assert f"{program}:{marked(SHOPS / program, 'slow')}" in worst["why"]


@pytest.mark.parametrize("name", SERVERS)
def test_attaching_again_and_again_under_load_fails_no_request(shop, name):
    server, port = serve(shop, name)
    failures = []
    served = []

    def request():
        try:
            get(port, *["/users/ada"] * 5)
            served.append(5)
        except Exception as failure:
            failures.append(failure)

    with load(request):
        for number in range(ROUNDS):
            attached = attach(shop, server.pid, "--children", "-f", "py:*" if number % 2 else "py:user")
            enough = len(served) + 4
            wait_until(lambda enough=enough: failures or len(served) > enough)
            assert detach(shop, attached).function(SERVERS[name][0].replace(".py", ".user"))["calls"] > 0
    assert failures == []
    server.send_signal(signal.SIGTERM)
    assert "Traceback" not in shop.finish(server).stderr
