"""Waits that look like a pool's turns at a mutex, or like its parking, and are not."""

import pytest
from harness import marked_line
from stall_service import stalls

ROUNDS = 60


@pytest.fixture(scope="module")
def program(new_shop):
    return new_shop().build("stalls/locks.c", "-g", "-pthread")


def loop(profile, name):
    return max((found for found in stalls(profile) if found["name"].startswith(name)), key=lambda found: found["calls"])


@pytest.mark.alone
def test_a_mutex_may_be_unmapped_as_its_last_owner_goes_idle(shop, program):
    assert shop.run([], program, "unmapped").stdout == "done\n"


@pytest.mark.parametrize(("mode", "mark"), [("latch", "after_latch"), ("closing", "after_close")])
def test_the_stretch_goes_on(shop, program, mode, mark):
    cause = loop(shop.run([], program, mode).profile, "locks (epoll")["causes"][0]
    assert marked_line("stalls/locks.c", mark).removeprefix("stalls/") in cause["why"]


def test_a_job_between_two_turns_is_a_stretch(shop, program):
    workers = [found for found in stalls(shop.run([], program, "retaken").profile) if "worker" in found["name"]]
    # The first round shows that the mutex is taken in turns.
    assert sum(found["calls"] for found in workers) >= 2 * (ROUNDS - 2)
