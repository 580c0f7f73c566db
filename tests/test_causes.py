"""A worst call's cause names what took the time, and nothing that didn't."""

import gc

import slowcall


def worst_call(shop, function, *options):
    return shop.run(["-f", function, *options], shop.build("causes.c"), function).profile.worst(function)


def test_a_page_fault_is_not_blamed_for_a_sleep(shop):
    why = worst_call(shop, "fault_then_sleep")["why"]
    assert "off CPU" in why or "sleeping in" in why
    assert "fault" not in why.replace("fault_then_sleep", "")


def test_many_short_calls_are_followed_to_their_leaf(shop):
    assert "middle > inner > leaf" in worst_call(shop, "many_leaves", "--depth", "3")["why"]


def test_idle_time_under_a_callee_is_not_blamed(shop):
    why = worst_call(shop, "turn", "--depth", "1", "--idle", "poll")["why"]
    assert "serve_event" in why
    assert "next_event" not in why


def test_a_collection_is_recognised(shop):
    clock = slowcall.ManualClock()
    frames = slowcall.FrameProfiler(8, clock=clock)

    class SlowGarbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            clock.advance(0.1)

    for call in range(100):
        with frames.frame("request"):
            clock.advance(0.001)
            if call == 90:
                SlowGarbage()
                gc.collect()
    frames.save(shop.folder / "slowcall.json")
    assert "100 ms of it in garbage collection" in shop.load("slowcall.json").worst("request")["why"]
