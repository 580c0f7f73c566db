"""The commands that work on saved profiles: merge, diff and check."""

import json
import random

import pytest
import slowcall
from harness import SLOWCALL


def record(shop, name, seed, slowdown=1.0):
    clock, chance = slowcall.ManualClock(), random.Random(seed)
    frames = slowcall.FrameProfiler(8, clock=clock)
    for call in range(2000):
        for frame, factor in [("parse|<b>", slowdown), ("sort", 1)]:
            with frames.frame(frame, describe=f"{seed}:{call}"):
                clock.advance(factor * chance.lognormvariate(-9, 0.5) * (100 if chance.random() < 0.002 else 1))
    frames.save(shop.folder / name)
    return shop.load(name)


def test_merge_is_exact_and_says_where_a_call_came_from(shop):
    parts = {name: record(shop, name, seed).function("sort") for seed, name in enumerate(["a.json", "b.json"])}
    assert shop.slowcall("merge", *parts, "-o", "all.json").status == 0
    merged = shop.load("all.json").function("sort")
    assert merged["calls"] == sum(row[2] for row in merged["histogram"]) == 4000
    assert merged["total"] == sum(part["total"] for part in parts.values())
    dearest = sorted(((call["cost"], name) for name, part in parts.items() for call in part["worst"]), reverse=True)
    assert [call["cost"] for call in merged["worst"]] == [cost for cost, _ in dearest[:5]]
    assert all(name in call["origin"] for call, (_, name) in zip(merged["worst"], dearest, strict=False))


@pytest.mark.parametrize("seed", range(5))
def test_diff_tells_a_shift_from_noise(shop, seed):
    record(shop, "old.json", seed), record(shop, "same.json", seed + 100), record(shop, "slow.json", seed + 200, 1.3)
    assert shop.slowcall("diff", "old.json", "same.json").stdout == "No change beyond noise in 2 functions.\n"
    found = json.loads(shop.slowcall("diff", "old.json", "slow.json", "--format", "json").stdout)
    assert ([change["name"] for change in found["changes"]], found["unchanged"]) == (["parse|<b>"], 1)
    markdown = shop.slowcall("diff", "old.json", "slow.json", "--format", "markdown").stdout
    assert "<b>" not in markdown and "**" in markdown
    assert {line.count("|") for line in markdown.splitlines() if line.startswith("|")} == {7}


def test_profiles_with_different_samplers_are_refused(shop):
    program = shop.build("serve.c")
    for sampler in ["wall", "cpu"]:
        shop.run(["-f", "handle@serve", "--sampler", sampler, "-o", f"{sampler}.json"], program, "0")
    for command in [["diff"], ["merge", "-o", "all.json"]]:
        outcome = shop.slowcall(*command, "wall.json", "cpu.json")
        assert outcome.status == 125 and "same --sampler" in outcome.stderr and not shop.load("all.json")


@pytest.mark.parametrize("limit", ["2ms", "2 ms", "2000us", "2000µs"])
def test_budgets_as_people_save_them(shop, limit):
    worst = record(shop, "slowcall.json", 1).worst("sort")
    shop.write("slowcall.json", "\ufeff" + (shop.folder / "slowcall.json").read_text().replace("\n", "\r\n"))
    assert shop.slowcall("check", "--budget", f"sort: p50 < {limit}").status == 0
    outcome = shop.slowcall("check", "--budgets", shop.write("budgets.toml", f'\ufeff[sort]\r\nmax = "{limit}"\r\n'))
    assert outcome.status == 1 and worst["description"] in outcome.stdout


@pytest.mark.parametrize("line", ['p98x = "2ms"', 'p99 = "2"', 'p99 = "2kB"', "p99 = 2ms"])
def test_a_bad_budget_names_its_line_and_an_unmeasured_one_fails(shop, line):
    record(shop, "slowcall.json", 1)
    outcome = shop.slowcall("check", "--budgets", shop.write("budgets.toml", f"[sort]\n\n{line}\n"))
    assert outcome.status == 2 and ("line 3" in outcome.stderr or "budgets.toml:3" in outcome.stderr), outcome.stderr
    assert shop.slowcall("check", "--budget", "never_hooked: p99 < 1s").status == 1


def test_a_huge_profile_is_refused_at_once(shop):
    with open(shop.folder / "huge.json", "wb") as file:
        file.truncate(100 << 30)
    outcome = shop.slowcall("report", "huge.json")
    assert outcome.status == 125 and "limit" in outcome.stderr


def test_completions_and_the_manual(shop):
    script = f"source <({SLOWCALL} completions bash); COMP_WORDS=(slowcall run --wai); COMP_CWORD=2"
    assert shop.execute("bash", "-c", f"{script}; _slowcall slowcall --wai run; echo $COMPREPLY").stdout == "--waits\n"
    page = shop.execute("groff", "-man", "-Tascii", "-P-cbou", input=shop.slowcall("manual").stdout)
    assert "SLOWCALL ATTACH" in page.stdout and "--describe-after" in page.stdout
