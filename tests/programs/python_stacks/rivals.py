"""Two threads of a forked child take turns with the GIL. Neither ever waits for work."""

import os
import threading
import time


def work():
    end = time.monotonic() + 1
    while time.monotonic() < end:
        pass


if os.fork() == 0:
    threading.Thread(target=work).start()
    work()
else:
    os.wait()
