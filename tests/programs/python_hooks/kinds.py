"""Calls each kind of function a known number of times."""

import contextlib
import functools
import os
import threading


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


def plain(number):
    return number


@logged
def decorated():
    pass


def fails():
    raise KeyError


def catches():
    with contextlib.suppress(KeyError):
        fails()


def recurses(depth):
    return depth and recurses(depth - 1)


def counts_up():
    yield from range(3)


def in_thread():
    pass


def in_child():
    pass


def never():
    pass


def make_routes():
    def route():
        pass

    return {"/": route}


class Cart:
    def __init__(self):
        pass

    def __getitem__(self, index):
        return index

    def method(self):
        pass

    @classmethod
    def of_class(cls):
        pass

    @property
    def total(self):
        return 0

    @total.setter
    def total(self, value):
        pass


def main():
    routes = make_routes()
    # Enough for the interpreter to specialise each call.
    for number in range(1000):
        plain(number)
        decorated()
        catches()
        recurses(2)
        for _ in counts_up():
            pass
        routes["/"]()
        cart = Cart()
        cart.method()
        cart.of_class()
        cart.total = cart.total + cart[0]
    threads = [threading.Thread(target=in_thread) for _ in range(5)]
    for thread in threads:
        thread.start()
        thread.join()
    for _ in range(3):
        if os.fork() == 0:
            in_child()
            os._exit(0)
        os.wait()
    import colorsys

    colorsys.rgb_to_hls(0, 0, 0)


main()
