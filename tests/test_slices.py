"""When each stack was seen inside a call, and what a cause keeps of all its calls."""

import itertools

import pytest
from harness import require_perf_events

OPTIONS = ["-f", "handle", "--late", "2ms", "--describe", "handle: request {arg0:i32}"]
# The program reads its clock a moment after the hook does, and a sample stands for the time before it.
SLACK = 5_000_000


@pytest.fixture(scope="module")
def program(new_shop):
    return new_shop().build("phases.c", "-g", "-pthread")


def last_call(outcome):
    return max(outcome.profile.function("handle")["worst"], key=lambda call: call["started"] * (call["cost"] > SLACK))


def slices_in(sampled, function):
    stacks = sampled["stacks"]
    is_in = [any(frame["function"] == function for frame in stack["frames"]) for stack in stacks]
    return [piece for piece in sampled["slices"] if is_in[piece["stack"]]]


def assert_phases_are_where_the_program_says(sampled, outcome):
    phases = [line.split() for line in outcome.stdout.splitlines()]
    assert phases
    for name, start, end in phases:
        slices = slices_in(sampled, name)
        assert slices, name
        assert slices[0]["start"] > int(start) - SLACK, name
        assert slices[-1]["start"] + slices[-1]["duration"] < int(end) + SLACK, name


def test_a_calls_slices_lie_where_its_phases_did(shop, program):
    require_perf_events()
    outcome = shop.run(OPTIONS, program, "own")
    assert_phases_are_where_the_program_says(last_call(outcome)["inside"], outcome)


def test_a_holders_slices_are_on_the_waiting_calls_axis(shop, program):
    require_perf_events()
    outcome = shop.run(OPTIONS, program, "held")
    assert_phases_are_where_the_program_says(last_call(outcome)["waited_for"], outcome)


def test_so_are_those_of_the_holder_of_a_call_in_flight(shop, program):
    require_perf_events()
    outcome = shop.run(OPTIONS, program, "hangs")
    assert_phases_are_where_the_program_says(outcome.profile["in_flight"][0]["waited_for"], outcome)


def test_an_unbroken_sleep_is_one_slice(shop, program):
    naps = slices_in(last_call(shop.run(OPTIONS, program, "held"))["inside"], "nap")
    assert len([nap for nap in naps if nap["duration"] > SLACK]) == 1


@pytest.fixture(scope="module")
def mixed(new_shop, program):
    require_perf_events()
    return last_call(new_shop().run(OPTIONS, program, "mixed"))


def test_very_many_slices_are_thinned_and_stay_in_order_within_the_call(mixed):
    slices = mixed["inside"]["slices"]
    bounds = [moment for piece in slices for moment in (piece["start"], piece["start"] + piece["duration"])]
    assert 20 < len(slices) <= 400
    assert all(earlier <= later for earlier, later in itertools.pairwise([*bounds, mixed["cost"]]))


@pytest.mark.parametrize("function", ["parse", "render"])
def test_thinned_slices_keep_each_functions_share(mixed, function):
    inside = mixed["inside"]
    stacks = [stack for stack in inside["stacks"] if any(frame["function"] == function for frame in stack["frames"])]
    placed = sum(piece["duration"] for piece in slices_in(inside, function))
    assert placed == pytest.approx(sum(stack["time"] for stack in stacks), abs=mixed["cost"] / 10)


def causes(shop, program, *options):
    return shop.run([*OPTIONS, *options], program, "held").profile.function("handle")["causes"]


def moments(causes):
    found = [moment for cause in causes for moment in cause.get("moments", []) if moment["cost"] > 20 * SLACK]
    return sorted(found, key=lambda moment: moment["started"])


def test_a_causes_stacks_and_unseen_time_make_up_its_total(shop, program):
    cause = causes(shop, program)[0]
    assert cause["inside"]["unseen"] + sum(stack["time"] for stack in cause["inside"]["stacks"]) == cause["total"]
    assert cause["inside"]["unseen"] < cause["total"] / 2


def test_each_late_call_has_a_moment_though_only_one_is_kept(shop, program):
    found = moments(causes(shop, program, "--keep", "1"))
    assert [moment["description"] for moment in found] == ["request 200", "request 400", "request 600"]


def test_no_args_leaves_moments_without_descriptions(shop, program):
    profile = shop.run(["-f", "handle", "--late", "2ms", "--no-args"], program, "held").profile
    keys = [sorted(moment) for moment in moments(profile.function("handle")["causes"])]
    assert keys == [["cost", "started", "tid"]] * 3


def test_a_window_lets_moments_expire_and_leaves_their_calls_counted(shop, program):
    found = causes(shop, program, "--window", "100ms")
    assert "request 200" not in [moment["description"] for moment in moments(found)]
    assert sum(cause["calls"] for cause in found) >= 3


def test_a_spans_cause_has_moments_and_no_stacks(shop):
    span = ["--begin", "job: submit {arg0:i64}", "--end", "job: finish {arg0:i64}"]
    cause = shop.run(span, shop.build("spans.c", "-pthread"), "sleep").profile.function("job")["causes"][0]
    assert max(moment["cost"] for moment in cause["moments"]) == cause["max"]
    assert "inside" not in cause
