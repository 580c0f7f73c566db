"""Debian's nginx, in front of an upstream that the test serves."""

import contextlib
import http.client
import http.server
import os
import shutil
import signal
import socket
import threading
import time

from harness import free_port, wait_until

NGINX = shutil.which("nginx") or "/usr/sbin/nginx"
SLOW = 0.4
CONFIGURATION = """
daemon off;
{user}
worker_processes 2;
pid nginx.pid;
error_log error.log notice;
events {{}}
http {{
    access_log access.log;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    upstream app {{ server 127.0.0.1:{upstream}; keepalive 4; }}
    server {{
        listen 127.0.0.1:{port};
        listen 127.0.0.1:{http2_port} http2;
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        location / {{ proxy_pass http://app; }}
        location /static {{ return 200 "static"; }}
        location /guarded {{ auth_request /slow/auth; proxy_pass http://app; }}
        location /big {{ root .; gzip on; gzip_types *; gzip_comp_level 9; output_buffers 1 8m; }}
        location /old {{ rewrite ^ /slow/new last; }}
    }}
}}
"""


class Upstream(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path.startswith("/slow"):
            self.server.is_slow.set()
            time.sleep(SLOW)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")


class Nginx:
    def __init__(self, shop, upstream, *prefix):
        self.shop = shop
        self.upstream = upstream
        self.port = free_port()
        self.http2_port = free_port()
        user = "user root;" if os.geteuid() == 0 else ""
        ports = {"port": self.port, "http2_port": self.http2_port, "upstream": upstream.server_port}
        shop.write("nginx.conf", CONFIGURATION.format(user=user, **ports))
        self.process = shop.start(*prefix, NGINX, "-p", shop.folder, "-c", "nginx.conf", "-e", "error.log")
        wait_until(lambda: self.log("error.log").count("start worker process ") == 2)
        self.pid = int(self.log("nginx.pid"))

    def log(self, name):
        path = self.shop.folder / name
        return path.read_text() if path.exists() else ""

    def get(self, *paths):
        """All go over one connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        for path in paths:
            connection.request("GET", path)
            assert connection.getresponse().read() in (b"ok", b"static")
        connection.close()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port))

    def wait_for_logged(self, count):
        wait_until(lambda: len(self.log("access.log").splitlines()) == count)

    def reload(self):
        os.kill(self.pid, signal.SIGHUP)
        wait_until(lambda: self.log("error.log").count("exited with code 0") == 2)

    def stop(self):
        os.kill(self.pid, signal.SIGQUIT)
        return self.shop.finish(self.process)


@contextlib.contextmanager
def serve_upstream():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        server.is_slow = threading.Event()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()
