"""Drives the service of tests/programs/stalls: it plays the clients and the database."""

import os
import signal
import socket
import socketserver
import threading
import time

from harness import SLOWCALL

SLOW = 0.08
# No request takes this long, so a stretch that does has counted idle time.
PAUSE = 0.6


class Query(socketserver.BaseRequestHandler):
    def handle(self):
        while question := self.request.recv(1):
            time.sleep(SLOW if question.isupper() else 0)
            self.request.sendall(question)


class Database(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Query)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Client(socket.socket):
    def __init__(self, port):
        super().__init__()
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.settimeout(60)
        self.connect(("127.0.0.1", port))

    def ask(self, request):
        self.sendall(request)
        assert self.recv(4096).startswith(b"HTTP/1.1 ")

    def get(self, path, times=1):
        for _ in range(times):
            self.ask(f"GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n".encode())
            # The server is to go idle between two requests, as a real one does.
            time.sleep(0.0002)


class Service:
    """A server that prints its port and its id, under `run` or with `attach` to come."""

    def __init__(self, shop, mode, options, *command):
        self.shop = shop
        self.options = options
        prefix = [SLOWCALL, "run", *options, "--"] if mode == "run" else []
        self.process = shop.start(*prefix, *command)
        self.port, self.pid = map(int, self.process.stdout.readline().split())
        self.profiler = self.process if mode == "run" else None

    def watch(self, *more):
        if not self.profiler:
            self.profiler = self.shop.start(SLOWCALL, "attach", *self.options, *more, self.pid)
            assert "profiling process" in self.profiler.stderr.readline()

    def finish(self):
        os.kill(self.pid if self.profiler is self.process else self.profiler.pid, signal.SIGTERM)
        return self.shop.finish(self.profiler)


def stalls(profile):
    return [function for function in profile["functions"] if function["kind"] == "stall"]


def worst_stalls(profile):
    calls = [call for function in stalls(profile) for call in function["worst"]]
    return sorted(calls, key=lambda call: -call["cost"])
