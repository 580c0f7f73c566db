import sqlite3
import time

import slowcall

slowcall.show_garbage_collection(False)
database = sqlite3.connect(":memory:", isolation_level=None)
database.execute("create table orders(id)")


@slowcall.profile(describe="order={order}")
def insert(order):
    database.execute("insert into orders values (?)", [order])


with slowcall.frame("import-orders", describe=lambda: "orders.csv"):
    for order in range(1000):
        insert(order)
    with slowcall.frame("wait"):
        time.sleep(0.3)
print([(row.path, row.calls) for row in slowcall.frames.paths()])
