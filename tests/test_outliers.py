"""An outlier of 300 µs in a function of 5 µs gets its own cause, and not that of the code around it.

The bars leave room for a busy machine. `bench/run outliers` gives the shares.
"""

import pytest

COUNT = 150
CAUSES = {"faults": "page faults", "preemption": "preempted"}


def run(shop, kind, *options):
    """The function's figures, and the ids of the outliers that nothing else disturbed."""
    program = shop.build("outliers.c", "-pthread")
    outcome = shop.run(["-f", "work@outliers", "--describe", "work: {arg0:i64}", *options], program, kind, COUNT)
    *planted, _ = outcome.stdout.split()
    if outcome.status == 0 and len(planted) < 20:
        pytest.skip("this machine is so busy that it disturbed nearly every outlier")
    return outcome.profile.function("work"), planted


def share_blamed(shop, kind, words):
    # With no samples, only the thread's own readings can give the cause.
    work, planted = run(shop, kind, "--keep", "1000", "--inside", "off")
    whys = {call["description"]: call["why"] for call in work["worst"]}
    return sum(words in whys[outlier] for outlier in planted) / len(planted)


@pytest.mark.parametrize("kind", CAUSES)
def test_a_short_worst_call_gets_its_cause(shop, kind):
    assert share_blamed(shop, kind, CAUSES[kind]) >= 0.7


@pytest.mark.parametrize("kind", CAUSES)
def test_short_late_calls_are_counted_under_their_cause(shop, kind):
    work, planted = run(shop, kind)
    assert sum(cause["calls"] for cause in work["causes"] if CAUSES[kind] in cause["why"]) >= 0.7 * len(planted)


def test_a_call_that_computes_is_not_blamed_on_a_preemption_beside_it(shop):
    # The program can't see a preemption that falls inside the hook.
    assert share_blamed(shop, "beside-preemption", "preempted") <= 0.02


def test_a_call_that_computes_is_given_none_of_the_faults_beside_it(shop):
    work, planted = run(shop, "beside-faults", "--keep", "1000")
    faults = [call["os"]["minor_faults"] for call in work["worst"] if call["description"] in planted and "os" in call]
    assert set(faults) == {0}
