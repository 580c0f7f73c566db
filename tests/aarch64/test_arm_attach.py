"""`attach` on Arm, where the kernel tells a tracer less of a thread's system call."""

import pytest

# The program gets its input through a FIFO that the shell holds, and is ready once it has said so.
START = """
mkfifo input
{program} <input >output &
pid=$!
exec 3>input
until grep -q ready output; do sleep 0.1; done
sleep 0.3
visit() {{ slowcall attach -f tick --for 1ms $pid 2>report || cat report; }}
"""
REDIS = """
redis-server --save '' >/dev/null &
pid=$!
until redis-cli ping >/dev/null 2>&1; do sleep 0.2; done
redis-benchmark -l -q -c 4 -t incr,lpush,lpop >/dev/null 2>errors &
load=$!
for round in $(seq 50); do
    slowcall attach --preset redis -f 'dict*' --for 100ms $pid 2>report || cat report
done
kill $load
cat errors
redis-cli ping
redis-cli shutdown
wait $pid
"""


def output_after(shop, source, argument, steps):
    program = shop.build(f"attach/{source}", "-pthread", "-w")
    outcome = shop.script(START.format(program=f"{program} {argument}") + f"{steps}\nexec 3>&-\nwait $pid")
    assert (outcome.status, outcome.stdout) == (0, ""), outcome.stderr
    return (shop.folder / "output").read_text().removeprefix("ready\n")


def test_redis_survives_fifty_rounds_under_load(shop):
    outcome = shop.script(REDIS)
    assert (outcome.status, outcome.stdout) == (0, "PONG\n"), outcome.stderr
    assert outcome.profile.function("call")["calls"] > 0


def test_a_wait_in_epoll_is_not_interrupted(shop):
    assert output_after(shop, "waits.c", "epoll", "visit; visit") == "epoll 1\n"


def test_a_sleep_keeps_its_length(shop):
    assert output_after(shop, "waits.c", "sleep", "sleep 2; visit") == "sleep 0 8\n"


@pytest.mark.parametrize("call", ["write", "writev", "sendfile"])
def test_a_transfer_that_is_under_way_moves_all_its_bytes(shop, call):
    assert output_after(shop, "transfer.c", call, "visit; echo >&3; sleep 0.3; visit") == "moved\nmoved\nwhole\n"


def test_a_continued_transfer_can_be_cancelled(shop):
    assert output_after(shop, "cancelled_write.cpp", "", "visit") == "unwound\n"


def test_a_thread_in_its_own_allocator_is_borrowed(shop):
    assert output_after(shop, "own_allocator.c", "", "visit; kill -USR1 $pid") == "ended\n"
