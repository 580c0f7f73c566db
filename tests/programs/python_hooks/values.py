"""Passes awkward values, and says so if any of its own code is run to read them."""

import collections
import time


def run_by_slowcall(*_):
    print("slowcall ran the program's code")


class Nosy:
    __repr__ = __str__ = __len__ = __index__ = __getattr__ = __getitem__ = run_by_slowcall
    computed = property(run_by_slowcall)
    shared = "of the class"

    def __init__(self):
        self.path = "/cart"
        self.itself = self


class NosyKey:
    __eq__ = run_by_slowcall

    def __hash__(self):
        return hash("path")


class NosyText(str):
    __repr__ = __str__ = run_by_slowcall


class Slotted:
    __slots__ = ("path", "unset")

    def __init__(self):
        self.path = "/slot"


Point = collections.namedtuple("Point", "x y")


def scalars(number, ratio, truth, nothing, text, data):
    return -number


def awkward(huge, long, cyclic, nosy, subclass, surrogate):
    pass


def starred(first, *rest, key, **more):
    pass


def rebinds(secret):
    secret = "changed"
    return lambda: secret


def attributes(nosy, slotted, point, environ, trap, half_built):
    pass


def serve(path, rows):
    if path == "/item/7":
        pause()  # in serve
    inner()
    status = 200
    return status


def pause():
    time.sleep(0.02)


def inner():
    pass


cyclic = []
cyclic.append(cyclic)
scalars(7, 0.5, True, None, 'café "€" 🙂\x1b', b"\x00\xff")
awkward(10**400, "x" * 10**7, cyclic, Nosy(), NosyText("sub"), "\ud800")
starred(1, 2, 3, key=4, other=5)
rebinds("hunter2 token=abc")
attributes(Nosy(), Slotted(), Point(1, 2), {"PATH_INFO": "/wsgi"}, {NosyKey(): 1}, Nosy.__new__(Nosy))
for number in range(100):
    serve(f"/item/{number}" if number % 4 else "/home", [0] * number)  # in <module>
