"""Serves requests from a child process. The argument names the function that two of them run."""

import gc
import hashlib
import json
import os
import socket
import sys
import threading
import time
import zlib

DATA = bytes(range(256)) * 40


def increment(number):
    return number + 1


def count(times):
    for number in range(times):
        increment(number)  # increment


def digits():
    yield from range(200)


def mixed():
    """Each line takes far less than the time between two looks. It prints the time that each took."""
    times = [0, 0, 0, 0]
    clock = time.thread_time_ns
    while sum(times) < 600_000_000:
        marks = [clock()]
        zlib.compress(DATA)  # compress
        marks.append(clock())
        hashlib.sha3_512(DATA).digest()  # hash
        marks.append(clock())
        count(1500)  # count
        marks.append(clock())
        sum(increment(digit) for digit in digits())  # generate
        marks.append(clock())
        times = [total + marks[index + 1] - marks[index] for index, total in enumerate(times)]
    print(json.dumps(times))


def clé_λ(number):
    time.sleep(0.05)  # key
    return number


def callback():
    sorted([1], key=clé_λ)  # sorted


def library():
    threading.Event().wait(0.05)  # library


def deep(depth=900):
    return deep(depth - 1) if depth else time.sleep(0.05)  # deep


def collection():
    gc.set_threshold(1, 1, 1)
    gc.collect()  # collect
    gc.set_threshold(0)


def busy():
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        count(1000)


def serve(slow):
    server, client = socket.socketpair()
    if os.fork() == 0:
        for number in range(200):
            client.sendall(b"GET /slow HTTP/1.1\r\n\r\n" if number % 100 == 50 else b"GET / HTTP/1.1\r\n\r\n")
            client.recv(8)
            time.sleep(0.002)
        os._exit(0)
    client.close()
    while request := server.recv(64):
        if b"slow" in request:
            slow()
        server.sendall(b"ok")
    os.wait()


gc.set_threshold(0)
kept = [[] for _ in range(2_000_000 if sys.argv[1] == "collection" else 0)]
if "threaded" in sys.argv:
    threading.Thread(target=threading.Event().wait, daemon=True).start()
serve(globals()[sys.argv[1]])
