"""The commands that work on saved profiles: merge, diff and check."""

import json
import random

import pytest
import slowcall
from harness import SLOWCALL


def record(shop, name, seed, slowdown=1.0):
    clock = slowcall.ManualClock()
    chance = random.Random(seed)
    frames = slowcall.FrameProfiler(8, clock=clock)
    for call in range(2000):
        for frame, factor in [("parse|<b>", slowdown), ("sort", 1)]:
            with frames.frame(frame, describe=f"{seed}:{call}"):
                clock.advance(factor * chance.lognormvariate(-9, 0.5) * (100 if chance.random() < 0.002 else 1))
    frames.save(shop.folder / name)
    return shop.load(name)


def merge_two_runs(shop):
    parts = {name: record(shop, name, seed).function("sort") for seed, name in enumerate(["a.json", "b.json"])}
    assert shop.slowcall("merge", *parts, "-o", "all.json").status == 0
    return parts, shop.load("all.json").function("sort")


def test_merge_is_exact(shop):
    parts, merged = merge_two_runs(shop)
    assert merged["calls"] == sum(row[2] for row in merged["histogram"]) == 4000
    assert merged["total"] == sum(part["total"] for part in parts.values())


def test_merge_says_where_the_worst_calls_came_from(shop):
    parts, merged = merge_two_runs(shop)
    costliest = sorted(((call["cost"], name) for name, part in parts.items() for call in part["worst"]), reverse=True)
    assert [(call["cost"], call["origin"].split(":")[-1]) for call in merged["worst"]] == costliest[:5]


@pytest.mark.parametrize("seed", range(5))
def test_diff_ignores_noise(shop, seed):
    record(shop, "old.json", seed)
    record(shop, "same.json", seed + 100)
    assert shop.slowcall("diff", "old.json", "same.json").stdout == "No change beyond noise in 2 functions.\n"


def diff_with_slower_parse(shop, seed, output_format):
    record(shop, "old.json", seed)
    record(shop, "slow.json", seed + 200, slowdown=1.3)
    return shop.slowcall("diff", "old.json", "slow.json", "--format", output_format).stdout


@pytest.mark.parametrize("seed", range(5))
def test_diff_finds_a_shift(shop, seed):
    found = json.loads(diff_with_slower_parse(shop, seed, "json"))
    assert [change["name"] for change in found["changes"]] == ["parse|<b>"]
    assert found["unchanged"] == 1


def test_a_name_cannot_break_the_markdown_of_a_diff(shop):
    markdown = diff_with_slower_parse(shop, 0, "markdown")
    assert "**" in markdown
    assert "<b>" not in markdown
    assert {line.count("|") for line in markdown.splitlines() if line.startswith("|")} == {7}


def test_diff_finds_one_call_in_200_that_became_slow(shop):
    for name, slowdown in [("old.json", 1), ("new.json", 100)]:
        clock = slowcall.ManualClock()
        frames = slowcall.FrameProfiler(8, clock=clock)
        for call in range(10000):
            with frames.frame("tick"):
                clock.advance(1e-4 * (slowdown if call % 200 == 0 else 1))
        frames.save(shop.folder / name)
    [change] = json.loads(shop.slowcall("diff", "old.json", "new.json", "--format", "json").stdout)["changes"]
    assert [shift["figure"] for shift in change["figures"] if shift["significant"]] == ["p99.9"]


def test_profiles_with_different_samplers_are_refused(shop):
    program = shop.build("serve.c")
    for sampler in ["wall", "cpu"]:
        shop.run(["-f", "handle@serve", "--sampler", sampler, "-o", f"{sampler}.json"], program, "0")
    for command in [["diff"], ["merge", "-o", "all.json"]]:
        outcome = shop.slowcall(*command, "wall.json", "cpu.json")
        assert outcome.status == 125
        assert "same --sampler" in outcome.stderr
        assert not shop.load("all.json")


LIMITS = ["2ms", "2 ms", "2000us", "2000µs"]


@pytest.fixture(scope="module")
def resaved(new_shop):
    """A workshop whose profile an editor has given a byte order mark and CRLF."""
    shop = new_shop()
    record(shop, "slowcall.json", 1)
    shop.write("slowcall.json", "\ufeff" + (shop.folder / "slowcall.json").read_text().replace("\n", "\r\n"))
    return shop


@pytest.mark.parametrize("limit", LIMITS)
def test_a_budget_that_is_kept_passes(resaved, limit):
    assert resaved.slowcall("check", "--budget", f"sort: p50 < {limit}").status == 0


@pytest.mark.parametrize("limit", LIMITS)
def test_a_broken_budget_in_a_file_names_the_worst_call(resaved, limit):
    budgets = resaved.write("budgets.toml", f'\ufeff[sort]\r\nmax = "{limit}"\r\n')
    outcome = resaved.slowcall("check", "--budgets", budgets)
    assert outcome.status == 1
    assert outcome.profile.worst("sort")["description"] in outcome.stdout


@pytest.mark.parametrize("line", ['p98x = "2ms"', 'p99 = "2"', 'p99 = "2kB"', "p99 = 2ms"])
def test_a_bad_budget_names_its_line(shop, line):
    record(shop, "slowcall.json", 1)
    outcome = shop.slowcall("check", "--budgets", shop.write("budgets.toml", f"[sort]\n\n{line}\n"))
    assert outcome.status == 2
    assert "budgets.toml, line 3" in outcome.stderr


@pytest.mark.parametrize("limit", ["1m", "1h"])
def test_a_budget_takes_the_times_that_options_take(shop, limit):
    record(shop, "slowcall.json", 1)
    assert shop.slowcall("check", "--budget", f"sort: total < {limit}").status == 0


def test_a_budget_that_was_never_measured_fails(shop):
    record(shop, "slowcall.json", 1)
    assert shop.slowcall("check", "--budget", "never_hooked: p99 < 1s").status == 1


def test_a_huge_profile_is_refused_at_once(shop):
    with open(shop.folder / "huge.json", "wb") as file:
        file.truncate(100 << 30)
    outcome = shop.slowcall("report", "huge.json")
    assert outcome.status == 125
    assert "limit" in outcome.stderr


def test_completions(shop):
    script = f"source <({SLOWCALL} completions bash); COMP_WORDS=(slowcall run --wai); COMP_CWORD=2"
    assert shop.execute("bash", "-c", f"{script}; _slowcall slowcall --wai run; echo $COMPREPLY").stdout == "--waits\n"


def test_the_manual(shop):
    page = shop.execute("groff", "-man", "-Tascii", "-P-cbou", input=shop.slowcall("manual").stdout)
    assert "SLOWCALL ATTACH" in page.stdout
    assert "--describe-after" in page.stdout
