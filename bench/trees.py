"""What attaching to a server of many processes, and leaving it, adds to the time that was asked for."""

import contextlib
import glob
import os
import pwd
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import SLOWCALL, output, profile, table

SECONDS = 1
TRIES = 3
CONNECTIONS = 45
WORKERS = 49


@contextlib.contextmanager
def started(*command: object, user: int | None = None) -> Iterator[int]:
    words = [str(word) for word in command]
    with subprocess.Popen(words, user=user, cwd="/", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(2)
            yield process.pid
        finally:
            process.terminate()


def row(name: str, pid: int, *options: str) -> list[object]:
    processes = 1 + len(Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    added = []
    for _ in range(TRIES):
        start = time.perf_counter()
        output(SLOWCALL, "attach", *options, "--children", "--for", f"{SECONDS}s", pid)
        added.append(time.perf_counter() - start - SECONDS)
        assert not any("not taken in" in note or "restored" in note for note in profile().get("notes", []))
    return [name, processes, f"{added[0]:.2f}", f"{max(added[1:]):.2f}"]


def postgres() -> Iterator[list[object]]:
    programs = sorted(glob.glob("/usr/lib/postgresql/*/bin"))[-1]
    owner = pwd.getpwnam("postgres").pw_uid if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, owner or -1, -1)
        initdb = [f"{programs}/initdb", "-N", "-A", "trust", "-U", "postgres", f"{folder}/data"]
        subprocess.run(initdb, user=owner, cwd="/", check=True, capture_output=True)
        server = [f"{programs}/postgres", "-F", "-D", f"{folder}/data", "-k", folder, "-h", ""]
        pgbench = [f"{programs}/pgbench", "-h", folder, "-U", "postgres", "postgres"]
        Path(folder, "idle.sql").write_text("select 1;\n\\sleep 600 s\n")
        for name, script in {"idle": ["-f", f"{folder}/idle.sql"], "under load": ["-S"]}.items():
            with started(*server, user=owner) as pid:
                output(*pgbench, "-i")
                with started(*pgbench, *script, "-c", CONNECTIONS, "-T", 600):
                    yield row(f"PostgreSQL, {name}", pid, "--preset", "postgres")


def nginx() -> Iterator[list[object]]:
    with tempfile.TemporaryDirectory() as folder:
        site = f"access_log off; server {{ listen unix:{folder}/socket; return 200; }}"
        settings = f"daemon off; pid pid; worker_processes {WORKERS}; events {{}} http {{ {site} }}"
        Path(folder, "nginx.conf").write_text(settings)
        with started("nginx", "-p", folder, "-e", "stderr", "-c", "nginx.conf") as pid:
            yield row("nginx, idle", pid, "-f", "ngx_http_finalize_request")


def attaching() -> None:
    headings = ["`attach --children`", "Processes", "Seconds added the first time", "Later, at most"]
    table(headings, (entry for server in [postgres, nginx] for entry in server()))
