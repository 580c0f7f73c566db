"""Debian's own programs behave as they do bare, and their slow requests are found."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from harness import PROGRAMS, ROOT, SLOWCALL, require_perf_events, wait_until
from servers import SCAN, Redis, postgres, sqlite_queries


def share_hooked(profile):
    return len(profile["functions"]) / (len(profile["functions"]) + len(profile["skipped"]))


def test_sqlite_with_every_function_hooked(shop):
    profile = shop.run_unchanged(["-f", "*@libsqlite3"], "sqlite3", "shop.db", input=sqlite_queries(shop)).profile
    assert len(profile["functions"]) > 1300
    assert share_hooked(profile) >= 0.98
    assert profile.function("sqlite3_prepare_v2")["calls"] >= 1001


def test_sqlite_table_scan_comes_first(shop):
    options = ["-f", "sqlite3_step", "--describe", "sqlite3_step: {[arg0+248]:str}"]
    profile = shop.run_unchanged(options, "sqlite3", "shop.db", input=sqlite_queries(shop)).profile
    assert profile.worst("sqlite3_step")["description"] == f'"{SCAN}"'


MANY_STEPS = "select id, customer || id from orders where id > 0;"


@pytest.fixture(scope="module")
def step(new_shop):
    shop = new_shop()
    queries = sqlite_queries(shop) + f"\n.once /dev/null\n{MANY_STEPS}"
    return shop.run(["--preset", "sqlite"], "sqlite3", "shop.db", input=queries).profile.function("sqlite3_step")


def test_sqlite_preset_finds_the_table_scan(step):
    assert f'"{SCAN}"' in [call["description"] for call in step["worst"]]


def test_sqlite_preset_groups_statements_that_differ_in_numbers(step):
    calls = {group["key"]: group["calls"] for group in step["groups"]}
    assert calls['"select customer from orders where id = ?;"'] == 1998


def test_sqlite_preset_finds_what_is_slow_only_in_total(step):
    heaviest = max(step["groups"], key=lambda group: group["total"])
    assert (heaviest["key"], heaviest["calls"]) == (f'"{MANY_STEPS.replace("0", "?")}"', 1000001)


def test_a_preset_refuses_an_unknown_version(shop):
    source = shop.write("other.c", 'int sqlite3_step(void) { return 1; } int main(void) { return *"3.99.0" - 51; }')
    outcome = shop.run(["--preset", "sqlite"], shop.build(source))
    assert outcome.status == 125
    assert "3.40" in outcome.stderr
    assert "peek" in outcome.stderr


def test_lua_errors_with_every_function_hooked(shop):
    script = """local sum = 0
    for i = 1, 20000 do
        local ok, value = pcall(function() if i % 4 == 0 then error({i}) end return i end)
        sum = sum + (ok and value or -value[1])
        sum = sum + coroutine.wrap(function() coroutine.yield(1) end)()
    end
    print(sum)"""
    profile = shop.run_unchanged(["-f", "*@lua5.4"], "lua5.4", "-e", script).profile
    error = profile.function("lua_error")
    assert error["calls"] == error["unwound"] == 5000
    assert len(profile["functions"]) > 100


def test_redis_preset_finds_keys(shop):
    redis = Redis(shop, SLOWCALL, "run", "--preset", "redis", "--")
    shop.execute("redis-benchmark", "-p", redis.port, "-t", "set", "-n", "400000", "-r", "100000000", "-P", "100", "-q")
    redis.ask("keys", "*")
    assert redis.stop().profile.worst("call")["description"] == '"keys" argc=2'


def test_redis_preset_records_no_password(shop):
    redis = Redis(shop, SLOWCALL, "run", "--preset", "redis", "--keep", "1000", "--")
    redis.ask("auth", "hunter2-secret")
    outcome = redis.stop()
    assert '"auth" argc=2' in outcome.profile.descriptions("call")
    assert "hunter2" not in json.dumps(outcome.profile) + outcome.stderr


TABLES = ", ".join(f"pgbench_branches t{n}" for n in range(11))
SLOW_PLAN = f"explain select 1 from {TABLES} where " + " and ".join(f"t{n}.bid = t0.bid" for n in range(1, 11))
SLOW_QUERY = "select pg_sleep(1.5)"
CANCELLED_QUERY = "select pg_sleep(60)"


@pytest.fixture(scope="module")
def postgres_profile(new_shop):
    shop = new_shop()
    with postgres(shop, SLOWCALL, "run", "--preset", "postgres", "--keep", "200", "--") as (process, client):
        assert client("pgbench", "-i", "-q").status == 0
        assert "failed transactions: 0" in client("pgbench", "-c", "4", "-t", "200").stdout
        assert client("psql", "-c", SLOW_PLAN, "-c", SLOW_QUERY, "-c", "create user u password 'hunter2'").status == 0
        assert "statement timeout" in client("psql", "-c", "set statement_timeout = 1000", "-c", CANCELLED_QUERY).stderr
    outcome = shop.finish(process)
    assert outcome.status == 0
    return outcome.profile


def run_of(profile, query):
    return {call["description"]: call for call in profile.function("PortalRun")["worst"]}[f'"{query}"']


def test_postgres_preset_finds_a_slow_plan(postgres_profile):
    assert postgres_profile.worst("pg_plan_query")["description"].startswith('"' + SLOW_PLAN[:99])


def test_postgres_preset_finds_a_slow_query(postgres_profile):
    assert run_of(postgres_profile, SLOW_QUERY)["cost"] >= 1.5e9


def test_postgres_preset_times_a_cancelled_query_up_to_its_error(postgres_profile):
    call = run_of(postgres_profile, CANCELLED_QUERY)
    assert call["outcome"] == "unwound"
    assert 0.9e9 < call["cost"] < 30e9


def test_postgres_preset_records_no_password(postgres_profile):
    saved = json.dumps(postgres_profile)
    assert "create user u password" in saved
    assert "hunter2" not in saved


@pytest.mark.parametrize(
    "command",
    [
        ["git", "-C", ROOT, "-c", "safe.directory=*", "diff", "--no-index", "--stat", "LICENSE-MIT", "LICENSE-APACHE"],
        ["perl", "-e", 'my %h; $h{$_ % 97} .= $_ for 1..20000; eval { die "x" }; print length($h{5}), `echo hi`, $@'],
        [
            "sqlite3",
            ":memory:",
            "create table t(a); insert into t values (1), (2.5); select printf('%s', sum(a)) from t",
        ],
    ],
    ids=lambda command: command[0],
)
def test_every_function_of_libc(shop, command):
    profile = shop.run_unchanged(["-f", "*@libc.so.6"], *command).profile
    assert profile.function("malloc")["calls"] > 100
    assert share_hooked(profile) > 0.95


def test_greenlets_with_every_function_of_python(shop):
    options = ["-f", "*@python3*", "-f", "*@libpython3*"]
    profile = shop.run_unchanged(options, sys.executable, PROGRAMS / "greenlets.py").profile
    assert len(profile["functions"]) > 1000
    assert share_hooked(profile) >= 0.98


def test_node_collects_garbage_with_thousands_of_functions_hooked(shop):
    script = "let kept = []; for (let i = 0; i < 3e5; i++) { kept[i % 999] = {i, s: 'x' + i}; if (i % 1e5 == 0) gc() }"
    options = [
        "-f",
        "v8::internal::*Heap*",
        "-f",
        "v8::internal::Runtime_*",
        "-f",
        "v8::internal::*Mark*",
        "-f",
        "Builtins_*",
    ]
    profile = shop.run_unchanged(options, "node", "--expose-gc", "-e", script + "; console.log(kept[7].s)").profile
    assert len(profile["functions"]) > 1000
    assert sum(function["calls"] for function in profile["functions"]) > 1000


def test_rustc_compiles_with_thousands_of_functions_hooked(shop):
    command = ["rustc", "--emit=asm=-", "-O", ROOT / "tests/cases/panics.rs"]
    profile = shop.run_unchanged(
        ["-f", "rustc_parse::*", "-f", "rustc_resolve::*", "-f", "rustc_middle::*"], *command
    ).profile
    assert len(profile["functions"]) > 1000
    assert sum(function["calls"] for function in profile["functions"]) > 1000


# test_weakref races a thread that collects garbage without pause, which takes too long with everything hooked. The
# modules that only compute, such as test_re, take minutes and add no hazard.
CPYTHON_MODULES = """
    threading_local thread threadsignals signal subprocess ctypes fork1 gc generators coroutines exceptions sort
    fcntl mmap select contextlib threading faulthandler
"""


@pytest.mark.slow
def test_cpythons_own_tests_with_every_function_hooked(shop):
    def results(file, *prefix):
        modules = [f"test_{name}" for name in CPYTHON_MODULES.split()]
        process = shop.start(*prefix, sys.executable, "-m", "test", "--junit-xml", file, *modules)
        process.communicate(timeout=3000)
        cases = ElementTree.parse(shop.folder / file).iter("testcase")
        failures = {"failure", "error", "skipped"}
        return {case.get("name"): failures & {part.tag for part in case} for case in cases}

    bare = results("bare.xml")
    for module in CPYTHON_MODULES.split():
        prefixes = (f"test.test_{module}.", f"{module}.test.")
        assert any(name.startswith(prefixes) and not bare[name] for name in bare), f"nothing passed in test_{module}"
    hooked = results("hooked.xml", SLOWCALL, "run", "-f", "*@python3*", "-f", "*@libpython3*", "--")
    assert {name: hooked.get(name) for name in bare if bare[name] != hooked.get(name)} == {}
    assert share_hooked(shop.load("slowcall.json")) >= 0.98


def cause_of(function, description):
    """The explanation of the costliest call with this description."""
    return next(call["why"] for call in function["worst"] if description in call["description"])


@pytest.fixture(scope="module")
def redis_calls(new_shop):
    require_perf_events()
    redis = Redis(new_shop(), SLOWCALL, "run", "--preset", "redis", "--keep", "20", "--")
    load = ["redis-benchmark", "-p", redis.port, "-n", "400000", "-r", "100000000", "-P", "100", "-q"]
    redis.shop.execute(*load, "-t", "set")
    redis.shop.execute(*load, "sadd", "visitors", "user:__rand_int__")
    redis.ask("keys", "session:*")
    redis.ask("del", "visitors")
    return redis.stop().profile.function("call")


def test_a_slow_keys_in_redis_is_traced_to_its_scan(redis_calls):
    assert re.search("running in .*keysCommand", cause_of(redis_calls, '"keys"'))


def test_a_big_del_in_redis_is_traced_to_freeing_the_set(redis_calls):
    assert re.search("running in .*dictRelease", cause_of(redis_calls, '"del"'))


SMALL_MEMORY = "set work_mem = '64kB'; set max_parallel_workers_per_gather = 0"
SPILLING_SORT = "select aid from pgbench_accounts order by hashint4(aid) offset 1000000"
LOCKED_UPDATE = "update pgbench_branches set bbalance = 1 where bid = 1"


@pytest.fixture(scope="module")
def postgres_calls(new_shop):
    require_perf_events()
    shop = new_shop()
    with postgres(shop, SLOWCALL, "run", "--preset", "postgres", "--keep", "20", "--") as (process, client):
        assert client("pgbench", "-i", "-q", "-s", "5").status == 0
        assert client("pgbench", "-S", "-t", "500").status == 0
        assert client("psql", "-c", SMALL_MEMORY, "-c", SPILLING_SORT).status == 0
        holding = "begin; select from pgbench_branches for update; select pg_sleep(1); commit"
        with ThreadPoolExecutor() as pool:
            pool.submit(client, "psql", "-c", holding)
            wait_until(lambda: "PgSleep" in client("psql", "-c", "select wait_event from pg_stat_activity").stdout)
            assert client("psql", "-c", LOCKED_UPDATE).status == 0
    return shop.finish(process).profile.function("PortalRun")


def test_a_sort_that_spills_in_postgres_is_traced_to_the_sort(postgres_calls):
    assert re.search("running in .*tuplesort", cause_of(postgres_calls, SPILLING_SORT[:40]))


def test_a_wait_for_a_row_in_postgres_is_traced_to_the_lock(postgres_calls):
    assert re.search("waiting in .*(XactLockTableWait|LockAcquire)", cause_of(postgres_calls, LOCKED_UPDATE[:40]))
