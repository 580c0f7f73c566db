"""Debian's servers and databases, set up for a test."""

import contextlib
import glob
import os
import shutil
import tempfile

from harness import free_port, wait_until

SCAN = "select count(*) from orders where customer like '%777%';"
ORDERS = """create table orders(id integer primary key, customer text);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 1000000)
insert into orders select i, 'c' || (i * 7919 % 50000) from n;"""


def sqlite_queries(shop):
    """Makes shop.db, and gives quick queries with one table scan among them."""
    assert shop.execute("sqlite3", "shop.db", ORDERS).status == 0
    quick = [f"select customer from orders where id = {13 * n};" for n in range(500)]
    return "\n".join([*quick, SCAN, *quick])


class Redis:
    def __init__(self, shop, *prefix):
        self.shop, self.port = shop, free_port()
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--logfile", "redis.log"]
        self.process = shop.start(*prefix, "redis-server", *options, "--enable-debug-command", "local")
        wait_until(lambda: self.ask("ping") == "PONG")

    def ask(self, *command):
        return self.shop.execute("redis-cli", "-p", self.port, *command).stdout.strip()

    def stop(self):
        self.ask("shutdown", "nosave")
        return self.shop.finish(self.process)


@contextlib.contextmanager
def postgres(shop, *prefix):
    """Gives the server's process and a function that runs a client. As root, the server is started through `su`."""
    programs = sorted(glob.glob("/usr/lib/postgresql/*/bin"))[-1]
    as_owner = ["su", "postgres", "-c"] if os.geteuid() == 0 else ["sh", "-c"]
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
        assert shop.execute(*as_owner, f"cd /; {programs}/initdb -N -A trust -U postgres {folder}/data").status == 0
        server = f"cd /; exec {programs}/postgres -F -D {folder}/data -k {folder} -h '' 2>{folder}/log"
        process = shop.start(*prefix, *as_owner, server)

        def client(name, *arguments):
            return shop.execute(
                f"{programs}/{name}", "-h", folder, "-U", "postgres", *arguments, env={"PGDATABASE": "postgres"}
            )

        wait_until(lambda: client("pg_isready").status == 0)
        try:
            yield process, client
        finally:
            shop.execute(*as_owner, f"cd /; {programs}/pg_ctl -D {folder}/data stop")
