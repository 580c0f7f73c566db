"""Why a call was slow: its arguments, its breakdown, its callers and its group."""

import json
import re
import subprocess

import pytest
from servers import Redis

OPTIMISATIONS = {"unoptimised": ["-O0"], "optimised": ["-O2"]}


def test_six_planted_causes_are_ranked_first_and_named(shop):
    profile = shop.run(["-f", "case_*", "--depth", "2", "--waits"], shop.build("planted.c", "-g", "-pthread")).profile
    causes = {
        "quadratic": ["its own code", "on CPU"],
        "mutex": ["pthread_mutex_lock", "waiting"],
        "read": ["in read", "waiting"],
        "faults": ["page faults"],
        "callee": ["encode > compress"],
        "preempted": ["preempted"],
    }
    for name, words in causes.items():
        worst = profile.worst(f"case_{name}")
        assert worst["description"].startswith(f"case_{name}(id=7777"), worst
        assert all(word in worst["why"] for word in words), worst["why"]
        assert [(frame["function"], frame.get("inlined")) for frame in worst["stack"]] == [
            ("serve", True),
            ("main", None),
        ]
        assert worst["stack"][0]["file"].endswith("planted.c") and worst["stack"][1]["line"] > worst["stack"][0]["line"]
    assert profile.worst("case_quadratic")["description"].endswith("rows=20000)")
    assert [span["name"] for span in profile.worst("case_callee")["timeline"]] == ["encode", "compress"]
    assert profile.function("read")["calls"] == 10000 and profile.function("write")["calls"] == 0
    assert len(profile.function("case_control")["worst"]) == 5
    for call in profile.function("case_control")["worst"]:
        system = call.get("os", {})
        assert "waiting" not in call["why"] and "fault" not in call["why"] and "children" not in call
        assert "preempted" not in call["why"] or system["involuntary_switches"] > 0


def arguments(text):
    return dict(re.findall(r'(\w+) ?= ?(?:0x\w+ (?="))?("[^"]*"|[^,)\s]+)', text))


def from_gdb(shop, program, function):
    script = [word for command in [f"break {function}", "run", "info args"] for word in ["-ex", command]]
    printed = shop.execute("gdb", "-nx", "-batch", *script, program, env={"DEBUGINFOD_URLS": ""}).stdout
    return arguments("\n".join(line for line in printed.splitlines() if re.match(r"\w+ = ", line)))


@pytest.mark.parametrize("flags", OPTIMISATIONS.values(), ids=OPTIMISATIONS)
@pytest.mark.parametrize("dwarf", [["-gdwarf-4"], ["-gdwarf-5", "-gz"]], ids=["dwarf4", "dwarf5-compressed"])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_arguments_agree_with_gdb(shop, compiler, dwarf, flags):
    program = shop.build("arguments.cpp", "-std=c++17", *dwarf, *flags, compiler=[compiler])
    template = "handle: {request->next->url} {request->flags} {request->method} {request->nothing}"
    outcome = shop.run(["-f", "[sthc]*@arguments", "--skip", "std::*", "--describe", template], program)
    profile = outcome.profile
    scalars = profile.worst("scalars")["description"]
    assert arguments(scalars) == from_gdb(shop, program, "scalars") and len(arguments(scalars)) == 10
    assert scalars.endswith(") = -1")
    assert profile.descriptions("texts") == [f'texts(name="{"n" * 30}", pair={{...}}, view="view", after=12) = true']
    assert profile.descriptions("handle") == ['"/orders" 300 "POST" ?'] and "no field `nothing`" in outcome.stderr
    cloned = arguments(profile.worst("cloned")["description"])
    assert cloned["varying"] == "41" and cloned["constant"] in ["5", "?"] and cloned["unused"] in ["47", "?"]


@pytest.mark.parametrize("level", ["0", "3"])
def test_rust_arguments_agree_with_gdb(shop, level):
    program = shop.build("arguments.rs", compiler=["rustc", "-g", f"-Copt-level={level}"])
    profile = shop.run(["-f", "arguments::scalars", "-f", "arguments::texts"], program).profile
    theirs = {name: value.split("::")[-1] for name, value in from_gdb(shop, program, "arguments::scalars").items()}
    assert arguments(profile.worst("arguments::scalars")["description"]) == theirs and len(theirs) == 5
    expected = 'texts(path="a.csv", name="name", items=[len 3], owned="owned") = false'
    assert profile.descriptions("arguments::texts") == [expected]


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
    assert outcome.status == 0 and "arg0=0x" in outcome.stderr
    assert len([note for note in outcome.profile["notes"] if "debug" in note]) == 1


def test_groups_keep_heavy_keys_and_idle_time_is_excused(shop):
    program = shop.build("sizes.c")
    options = ["-f", "sort@sizes", "-f", "query", "-f", "turn", "--idle", "poll", "--by", "sort: {arg0:i64|pow2}"]
    profile = shop.run([*options, "--by", "query: {arg0:str}"], program).profile
    sizes = sorted((group["number"], group["calls"]) for group in profile.function("sort")["groups"])
    assert sizes == [(16, 334), (32, 334), (64, 333), (128, 333), (256, 333), (512, 333)]
    query = profile.function("query")
    assert next(group["calls"] for group in query["groups"] if group["key"] == '"heavy"') == 20000
    assert sum(group["calls"] for group in query["groups"]) + query["ungrouped"]["calls"] == 40000
    assert (
        profile.function("turn")["max"]
        < 400e6
        <= max(call.get("idle", 0) for call in profile.function("turn")["worst"])
    )
    folded = shop.run(["-f", "query", "--by", "query: {arg0:str|digits}"], program).profile.function("query")
    assert {group["key"]: group["calls"] for group in folded["groups"]} == {'"get ?"': 20000, '"heavy"': 20000}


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
    assert "secret" in json.dumps(shown) and "arguments" in shown.worst("handle")
    outcome = shop.run([*options, "--no-args"], program, "1secret")
    assert "secret" not in json.dumps(outcome.profile) + outcome.stderr
    assert "arguments" not in outcome.profile.worst("handle")


def test_no_syscalls_survives_strict_seccomp(shop):
    source = """#include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <stdlib.h>
    #include <unistd.h>
    __attribute__((noipa)) long take(const char *near, const char *far) { return *near * 1000 + *far; }
    int main(void) {
        char near[] = "stack", *far = calloc(1, 1);
        struct { short code; char yes, no; int value; } code[] =
            {{0x20}, {0x15, 0, 1, SYS_exit_group}, {6, 0, 0, SECCOMP_RET_ALLOW}, {6}};
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), prctl(PR_SET_SECCOMP, 2, &(struct { long len; void *code; }){4, code});
        for (int n = 0; n < 1000; n++) take(near, far);
        _exit(0);
    }"""
    program, options = (
        shop.build(shop.write("strict.c", source)),
        ["-f", "take", "--describe", "take: {arg0:str} {arg1:str}"],
    )
    assert shop.run(options, program).status == 128 + 31
    assert set(shop.run_unchanged([*options, "--no-syscalls"], program).profile.descriptions("take")) == {'"stack" ?'}


def test_peek_finds_the_sql_and_the_redis_command(shop):
    # Loading the schema gives the columns' names two values, which must not outrank the statements.
    subprocess.run(["sqlite3", shop.folder / "shop.db", "create table orders(id, amount)"], check=True)
    queries = [f"select count(amount) from orders where id = {n};" for n in range(9)]
    found = shop.slowcall("peek", "-f", "sqlite3_step", "--", "sqlite3", "shop.db", *queries)
    assert "--describe 'sqlite3_step: {[arg0+248]:str}'" in found.stderr, found.stderr
    assert found.stdout == "0\n" * len(queries)
    redis = Redis(shop)
    shop.start(
        "redis-benchmark", "-p", redis.port, "-l", "-n", "3", "-c", "1", "-t", "set,get,incr", stdout=subprocess.DEVNULL
    )
    found = shop.slowcall("peek", "-f", "call@redis*", redis.process.pid)
    assert "{[[[arg0+80]]+8]:str}" in found.stdout, found.stdout + found.stderr


def test_an_assembly_function_shows_its_registers(shop):
    code = ".globl bare; .type bare, @function; bare: .cfi_startproc; mov $100000, %eax; ret; .cfi_endproc"
    bare = shop.write("bare.s", code + '\n.size bare, . - bare\n.section .note.GNU-stack, "", @progbits\n')
    program = shop.build(shop.write("main.c", "int bare(int); int main(void) { return !bare(0x77); }"), "-g", bare)
    assert "arg0=0x77" in shop.run(["-f", "bare"], program).stderr
