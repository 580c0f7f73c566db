"""Profiles of real runs for the tests of the HTML report. Each function leaves slowcall.json in a workshop."""

import json
import re
import shutil
import sys

import slowcall
from harness import PROGRAMS, RELEASE, ROOT, require_perf_events, wait_until
from servers import sqlite_queries

MYSTERIES = ROOT / "tests/mysteries"
SAMPLES = ROOT / "crates/profile/tests/data"
MARKUP = "</script><img src=x onerror=alert(1)>\"'&call=2#%zz+"


def mystery(shop, name, *options):
    require_perf_events()
    shop.run(options, shop.build(MYSTERIES / name, "-g", "-pthread"))


def holder(shop):
    mystery(shop, "lock_holder.cpp", "-f", "handle")


def sleep(shop):
    mystery(shop, "hidden_sleep.c", "-f", "handle", "--waits")


def stalls(shop):
    mystery(shop, "writer_lock.c")


def python(shop):
    shop.run(["-f", "py:handle"], sys.executable, MYSTERIES / "slow_database.py")


def sqlite(shop):
    shop.run(["-f", "*@libsqlite3", "--waits"], "sqlite3", "shop.db", input=sqlite_queries(shop))


def groups(shop):
    shop.run(["-f", "sort@sizes", "--by", "sort: {arg0:i64|pow2}"], shop.build("sizes.c"))


def spans(shop):
    marks = {"--begin": "submit", "--step": "advance", "--end": "finish"}
    options = [word for option, name in marks.items() for word in [option, f"job: {name} {{arg0:i64}}"]]
    shop.run([*options, "--late", "80ms"], shop.build("spans.c", "-pthread"), "sleep")


def awaits(shop):
    shop.run([], RELEASE / "examples/slow_awaits")


def stuck(shop):
    shop.run(["-f", "handle"], shop.build(PROGRAMS / "inside.c", "-g", "-pthread"), "deadlock")


def allocated(shop):
    shop.run(["-f", "work", "--sampler", "work: malloc-bytes"], shop.build("own_usage.c"))


def merged(shop):
    for name in ["web-1.json", "web-2.json"]:
        mystery(shop, "hidden_sleep.c", "-f", "handle", "-o", name)
    shop.slowcall("merge", "web-1.json", "web-2.json", "-o", "slowcall.json")


def sampled(shop):
    frames = slowcall.FrameProfiler(64)
    frames.set_sampling_only(True)
    frames.start_sampling(0.001)
    with frames.frame("round"):
        for name, ticks in [("heavy", 80), ("light", 10)]:
            with frames.frame(name):
                goal = frames.ticks() + ticks
                wait_until(lambda goal=goal: frames.ticks() >= goal)
    frames.stop_sampling()
    frames.save(shop.folder / "slowcall.json")


def released(shop):
    shutil.copy(SAMPLES / "format-1.json", shop.folder / "slowcall.json")


def hostile(shop):
    """A function, a lock, a thread, the requests and the source all have markup in them."""
    holder(shop)
    saved = (shop.folder / "slowcall.json").read_text()
    markup = json.dumps(MARKUP)[1:-1]
    shop.write("slowcall.json", re.sub("handle|table_lock|lock_holder|/item", lambda _: markup, saved))


ALL = [
    holder,
    sleep,
    stalls,
    python,
    sqlite,
    groups,
    spans,
    awaits,
    stuck,
    allocated,
    merged,
    sampled,
    released,
    hostile,
]
