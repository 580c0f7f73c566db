"""Exceptions are thrown past chosen coroutines, into the ones that they await."""

import asyncio
import contextlib
import time


async def fetch(block):
    try:
        async with asyncio.timeout(0.01):
            await asyncio.sleep(60)  # timed out
    except TimeoutError:
        time.sleep(block)
        await asyncio.sleep(0.2 - block)  # back-off


async def relays(block):
    await fetch(block)


async def retries():
    await relays(0)


async def blocks():
    await relays(0.2)


async def gives_up():
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0.01):
            await asyncio.sleep(60)


async def goes_on():
    await gives_up()
    await asyncio.sleep(0.2)  # after a return


async def returns():
    await goes_on()


async def main():
    await retries()
    await blocks()
    await returns()


asyncio.run(main())
