"""Runs the function that its argument names, each of which leaves calls in an unusual way."""

import contextlib
import os
import signal
import sys
import threading
import time


def work(_=None):
    time.sleep(0.0001)


def spin():
    while True:
        work()


def daemons():
    """The interpreter ends these threads from inside their calls."""
    for _ in range(4):
        threading.Thread(target=spin, daemon=True).start()
    time.sleep(0.05)


def interrupts():
    def handler(*_):
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, handler)
    for _ in range(200):
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            spin()


def steps():
    yield
    yield


def abandons():
    """It leaves more generators suspended than there is room for."""
    kept = [steps() for _ in range(20_000)]
    for generator in kept:
        next(generator)
    for generator in kept:
        list(generator)


def forks():
    generator = steps()
    next(generator)
    child = os.fork()
    list(generator)
    if child == 0:
        os._exit(0)
    os.wait()


def reuses():
    """A generator that never starts is thrown into, at the address of one that was closed."""
    generator = steps()
    next(generator)
    generator.close()
    del generator
    time.sleep(0.2)
    generator = steps()
    try:
        generator.throw(ValueError)
    except ValueError:
        return


def subinterpreters():
    import _testcapi

    for _ in range(3):
        work()
        _testcapi.run_in_subinterp("import os; os.path.join('a', 'b')")


def greenlets():
    from greenlet import getcurrent, greenlet

    def task():
        main.switch()

    main = getcurrent()
    tasks = [greenlet(task) for _ in range(10)]
    for each in tasks * 2:
        each.switch()
    work()


globals()[sys.argv[1]]()
print("done")
