"""Why a call was slow: its arguments, its breakdown, its callers and its group."""

import json
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import Profile
from servers import Redis

OPTIMISATIONS = {"unoptimised": ["-O0"], "optimised": ["-O2"]}
DWARF_VERSIONS = {"dwarf4": ["-gdwarf-4"], "dwarf5-compressed": ["-gdwarf-5", "-gz"]}
CPP_BUILDS = {
    f"{compiler}-{dwarf}-{optimisation}": [compiler, *DWARF_VERSIONS[dwarf], *OPTIMISATIONS[optimisation]]
    for compiler in ["g++", "clang++"]
    for dwarf in DWARF_VERSIONS
    for optimisation in OPTIMISATIONS
}
PLANTED_CAUSES = {
    "quadratic": [r"its own code.*on CPU|running in spin \(planted\.c:\d+\)"],
    "mutex": ["waiting for the mutex mutex in case_mutex"],
    "read": ["in read", "waiting"],
    "faults": ["page faults"],
    "callee": ["encode > compress"],
    "preempted": ["preempted"],
}


@pytest.fixture(scope="module")
def planted(new_shop):
    shop = new_shop()
    return shop.run(["-f", "case_*", "--depth", "2", "--waits"], shop.build("planted.c", "-g", "-pthread")).profile


@pytest.mark.parametrize("case", PLANTED_CAUSES)
def test_planted_call_is_ranked_first(planted, case):
    assert planted.worst(f"case_{case}")["description"].startswith(f"case_{case}(id=7777")


@pytest.mark.parametrize("case", PLANTED_CAUSES)
def test_planted_cause_is_named(planted, case):
    for pattern in PLANTED_CAUSES[case]:
        assert re.search(pattern, planted.worst(f"case_{case}")["why"])


@pytest.mark.parametrize("case", PLANTED_CAUSES)
def test_planted_call_has_its_inlined_caller(planted, case):
    stack = planted.worst(f"case_{case}")["stack"]
    assert [(frame["function"], frame.get("inlined")) for frame in stack] == [("serve", True), ("main", None)]


@pytest.mark.parametrize("case", PLANTED_CAUSES)
def test_planted_call_has_its_callers_lines(planted, case):
    serve, main = planted.worst(f"case_{case}")["stack"]
    assert serve["file"].endswith("planted.c")
    assert main["line"] > serve["line"]


def test_planted_size_is_in_the_description(planted):
    assert planted.worst("case_quadratic")["description"].endswith("rows=20000)")


def test_planted_callees_are_on_the_timeline(planted):
    assert [span["name"] for span in planted.worst("case_callee")["timeline"]] == ["encode", "compress"]


def test_planted_waits_count_only_inside_a_chosen_call(planted):
    assert planted.function("read")["calls"] == 10000
    assert planted.function("write")["calls"] == 0


def test_planted_control_is_given_no_false_cause(planted):
    calls = planted.function("case_control")["worst"]
    assert len(calls) == 5
    for call in calls:
        assert "waiting" not in call["why"]
        assert "fault" not in call["why"]
        assert "children" not in call
        if "preempted" in call["why"]:
            assert call["os"]["involuntary_switches"] > 0


def arguments(text):
    return dict(re.findall(r'(\w+) ?= ?(?:0x\w+ (?="))?("[^"]*"|[^,)\s]+)', text))


def from_gdb(shop, program, function):
    script = [word for command in [f"break {function}", "run", "info args"] for word in ["-ex", command]]
    printed = shop.execute("gdb", "-nx", "-batch", *script, program, env={"DEBUGINFOD_URLS": ""}).stdout
    return arguments("\n".join(line for line in printed.splitlines() if re.match(r"\w+ = ", line)))


class Run(NamedTuple):
    program: Path
    profile: Profile
    stderr: str


@pytest.fixture(scope="module", params=CPP_BUILDS)
def cpp(request, new_shop):
    shop = new_shop()
    program = shop.build("arguments.cpp", "-std=c++17", compiler=CPP_BUILDS[request.param])
    template = "handle: {request->next->url} {request->flags} {request->method} {request->nothing}"
    outcome = shop.run(["-f", "[sthc]*@arguments", "--skip", "std::*", "--describe", template], program)
    return Run(program, outcome.profile, outcome.stderr)


def test_cpp_arguments_agree_with_gdb(shop, cpp):
    ours = arguments(cpp.profile.worst("scalars")["description"])
    assert len(ours) == 10
    assert ours == from_gdb(shop, cpp.program, "scalars")


def test_a_cpp_result_is_shown(cpp):
    assert cpp.profile.worst("scalars")["description"].endswith(") = -1")


def test_cpp_strings_are_shown_as_text(cpp):
    expected = f'texts(name="{"n" * 30}", pair={{...}}, view="view", after=12) = true'
    assert cpp.profile.descriptions("texts") == [expected]


def test_a_template_follows_cpp_fields(cpp):
    assert cpp.profile.descriptions("handle") == ['"/orders" 300 "POST" ?']


def test_a_missing_cpp_field_is_named(cpp):
    assert "no field `nothing`" in cpp.stderr


def test_a_cpp_clone_shows_no_wrong_argument(cpp):
    cloned = arguments(cpp.profile.worst("cloned")["description"])
    assert cloned["varying"] == "41"
    assert cloned["constant"] in ["5", "?"]
    assert cloned["unused"] in ["47", "?"]


@pytest.fixture(scope="module", params=["0", "3"])
def rust(request, new_shop):
    shop = new_shop()
    program = shop.build("arguments.rs", compiler=["rustc", "-g", f"-Copt-level={request.param}"])
    outcome = shop.run(["-f", "arguments::scalars", "-f", "arguments::texts"], program)
    return Run(program, outcome.profile, outcome.stderr)


def test_rust_arguments_agree_with_gdb(shop, rust):
    printed = from_gdb(shop, rust.program, "arguments::scalars")
    theirs = {name: value.split("::")[-1] for name, value in printed.items()}
    assert len(theirs) == 5
    assert arguments(rust.profile.worst("arguments::scalars")["description"]) == theirs


def test_rust_strings_and_slices_are_shown(rust):
    expected = 'texts(path="a.csv", name="name", items=[len 3], owned="owned") = false'
    assert rust.profile.descriptions("arguments::texts") == [expected]


@pytest.mark.parametrize("fault", ["mismatched", "corrupt"])
def test_bad_debug_information_falls_back_to_registers(shop, fault):
    program, debug = shop.build("serve.c", "-g"), shop.folder / "serve.debug"
    if fault == "mismatched":
        subprocess.run(["objcopy", "--only-keep-debug", shop.build("sizes.c", "-g"), debug], check=True)
        subprocess.run(["objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", program], check=True)
    else:
        subprocess.run(
            ["objcopy", f"--update-section=.debug_info={shop.write('junk', bytes(range(256)))}", program], check=True
        )
    outcome = shop.run(["-f", "handle@serve"], program, "1")
    assert outcome.status == 0
    assert "arg0=0x" in outcome.stderr
    assert len([note for note in outcome.profile["notes"] if "debug" in note]) == 1


@pytest.fixture(scope="module")
def sizes(new_shop):
    shop = new_shop()
    options = ["-f", "sort@sizes", "-f", "query", "-f", "turn", "--idle", "poll"]
    options += ["--by", "sort: {arg0:i64|pow2}", "--by", "query: {arg0:str}"]
    return shop.run(options, shop.build("sizes.c")).profile


def test_numbers_are_grouped_by_powers_of_two(sizes):
    groups = sorted((group["number"], group["calls"]) for group in sizes.function("sort")["groups"])
    assert groups == [(16, 334), (32, 334), (64, 333), (128, 333), (256, 333), (512, 333)]


def test_a_heavy_key_keeps_its_group_among_many_light_ones(sizes):
    calls = {group["key"]: group["calls"] for group in sizes.function("query")["groups"]}
    assert calls['"heavy"'] == 20000


def test_each_call_is_in_a_group_or_ungrouped(sizes):
    query = sizes.function("query")
    assert sum(group["calls"] for group in query["groups"]) + query["ungrouped"]["calls"] == 40000


def test_idle_time_is_excused(sizes):
    turn = sizes.function("turn")
    assert turn["max"] < 400e6
    assert max(call.get("idle", 0) for call in turn["worst"]) >= 400e6


def test_keys_that_differ_only_in_digits_can_share_a_group(shop):
    query = shop.run(["-f", "query", "--by", "query: {arg0:str|digits}"], shop.build("sizes.c")).profile.function(
        "query"
    )
    assert {group["key"]: group["calls"] for group in query["groups"]} == {'"get ?"': 20000, '"heavy"': 20000}


@pytest.mark.parametrize(
    ("sampler", "unit"),
    [("cycles", "cycles"), ("cpu", "ns"), ("user", "ns"), ("busy-cycles", "cycles"), ("page-faults", "faults")]
    + [("mallocs", "mallocs"), ("malloc-bytes", "bytes"), ("calls:touch", "calls")],
)
def test_each_sampler_agrees_with_the_programs_own_measure(shop, sampler, unit):
    options = ["-f", "work", "--sampler", f"work: {sampler}", "--describe", "work: {arg0:i32}"]
    outcome = shop.run(options, shop.build("own_usage.c"))
    work = outcome.profile.function("work")
    assert (work["sampler"], work["unit"], work["worst"][0]["description"]) == (sampler, unit, "5000")
    expected = {name: pytest.approx(value, rel=0.1) for name, value in json.loads(outcome.stdout).items()}
    expected |= {"mallocs": 5000, "malloc-bytes": 5000 * 8192, "calls:touch": 5000}
    assert work["max"] == expected[sampler]


@pytest.mark.parametrize("ways", ["m", "c", "rr", "aa", "A", "pp", "P", "0+0+0"])
def test_an_allocation_counts_once_however_the_allocator_makes_it(shop, ways):
    options = ["-f", "allocate", "--sampler", "allocate: malloc-bytes"]
    profile = shop.run(options, shop.build("allocations.c"), ways).profile
    assert profile.function("allocate")["max"] == 100 * len(ways)


def test_no_args_leaves_no_value_anywhere(shop):
    program, options = shop.build("serve.c", "-g"), ["-f", "handle@serve", "--by", "handle: {arg0:str}"]
    shown = shop.run(options, program, "1secret").profile
    assert "secret" in json.dumps(shown)
    assert "arguments" in shown.worst("handle")
    outcome = shop.run([*options, "--no-args"], program, "1secret")
    assert "secret" not in json.dumps(outcome.profile) + outcome.stderr
    assert "arguments" not in outcome.profile.worst("handle")


@pytest.mark.parametrize("options", [[], ["--no-syscalls"]], ids=["unwarned", "no-syscalls"])
def test_a_program_that_allows_itself_only_exit_survives_with_its_stack_described(shop, options):
    described = ["-f", "take", "--describe", "take: {arg0:str} {arg1:str}"]
    outcome = shop.run_unchanged([*described, *options], shop.build("only_exit.c"))
    assert outcome.status == 0
    assert outcome.profile.function("take")["calls"] == 1000
    assert set(outcome.profile.descriptions("take")) == {'"stack" ?'}


def test_peek_finds_the_sql(shop):
    # Loading the schema gives the columns' names two values, which must not outrank the statements.
    subprocess.run(["sqlite3", shop.folder / "shop.db", "create table orders(id, amount)"], check=True)
    queries = [f"select count(amount) from orders where id = {n};" for n in range(9)]
    found = shop.slowcall("peek", "-f", "sqlite3_step", "--", "sqlite3", "shop.db", *queries)
    assert "--describe 'sqlite3_step: {[arg0+248]:str}'" in found.stderr, found.stderr
    assert found.stdout == "0\n" * len(queries)


def test_peek_finds_the_redis_command(shop):
    redis = Redis(shop)
    shop.start(
        "redis-benchmark", "-p", redis.port, "-l", "-n", "3", "-c", "1", "-t", "set,get,incr", stdout=subprocess.DEVNULL
    )
    found = shop.slowcall("peek", "-f", "call@redis*", redis.process.pid)
    assert "{[[[arg0+80]]+8]:str}" in found.stdout, found.stdout + found.stderr


def test_peek_finds_a_counted_path_deep_in_a_record_and_nothing_else(shop):
    found = shop.slowcall("peek", "-f", "handle", "--", shop.build("counted_path.c"))
    lines = found.stderr.splitlines()
    assert lines[1].split()[:4] == ["{[arg0+1024]:str([arg0+1016])}", "20", "calls", '"/item/19",'], found.stderr
    assert lines[2:] == ["Try: --describe 'handle: {[arg0+1024]:str([arg0+1016])}'"]


def test_an_assembly_function_shows_its_registers(shop):
    code = ".globl bare; .type bare, @function; bare: .cfi_startproc; mov $100000, %eax; ret; .cfi_endproc"
    bare = shop.write("bare.s", code + '\n.size bare, . - bare\n.section .note.GNU-stack, "", @progbits\n')
    program = shop.build(shop.write("main.c", "int bare(int); int main(void) { return !bare(0x77); }"), "-g", bare)
    assert "arg0=0x77" in shop.run(["-f", "bare"], program).stderr
