"""An asyncio server, one of whose requests blocks the loop. It prints its port and its id."""

import asyncio
import os
import time


async def handle(reader, writer):
    while request := await reader.read(4096):
        if b"/blocks" in request:
            time.sleep(0.2)  # blocks
        if b"/awaits" in request:
            await asyncio.sleep(0.6)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")


async def main():
    server = await asyncio.start_server(handle, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], os.getpid(), flush=True)
    await server.serve_forever()


asyncio.run(main())
