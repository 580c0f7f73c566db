"""Prints what a program can see of its interpreter."""

import gc
import inspect
import os
import sys
import threading
import traceback
import weakref


def fails(depth):
    return fails(depth - 1) if depth else 1 / 0


def steps():
    try:
        yield 1
    finally:
        print("closed", [frame.function for frame in inspect.stack()])


def deepest(depth=0):
    try:
        return deepest(depth + 1)
    except RecursionError:
        return depth


def trace(frame, event, _):
    print(event, frame.f_code.co_name, frame.f_lineno)
    return trace


def work():
    try:
        fails(2)
    except ZeroDivisionError:
        traceback.print_exc(file=sys.stdout)
    next(steps())


def in_threads(target):
    thread = threading.Thread(target=target)
    thread.start()
    thread.join()


print(sorted(sys.modules), sorted(os.environ.items()), sys.gettrace(), sys.getprofile())
work()
for install in sys.settrace, sys.setprofile:
    install(trace)
    try:
        fails(1)
    except ZeroDivisionError:
        list(number for number in range(2))
    install(None)
print(deepest())

scope = {}
exec("def made(): pass\nmade()", scope)
code = weakref.ref(scope.pop("made").__code__)
gc.collect()
print(code())

sys.setrecursionlimit(200_000)
print(deepest())
in_threads(lambda: print(deepest()))
