"""Prints the best time of three kinds of work in nanoseconds, as JSON. Only `chosen` is hooked."""

import contextlib
import json
import time
from collections.abc import Callable


def chosen(number: int, path: str) -> int:
    return number


def calls() -> None:
    for number in range(1000):
        chosen(number, "/users/ada")


class Item:
    def __init__(self, number: int) -> None:
        self.name = f"item-{number}"
        self.price = number % 7

    def total(self, count: int) -> int:
        return self.price * count


def rest() -> None:
    """Small calls, objects, a generator and a sort."""
    items = sorted((Item(number) for number in range(300)), key=lambda item: item.name)
    json.dumps({item.name: item.total(3) for item in items})


def fail(depth: int) -> None:
    if depth == 0:
        raise KeyError
    fail(depth - 1)


def raises() -> None:
    for _ in range(200):
        with contextlib.suppress(KeyError):
            fail(2)


def best(work: Callable[[], None]) -> int:
    times = []
    for _ in range(300):
        start = time.perf_counter_ns()
        work()
        times.append(time.perf_counter_ns() - start)
    return min(times)


print(json.dumps({work.__name__: best(work) for work in (calls, rest, raises)}))
