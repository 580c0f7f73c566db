"""Each coroutine has one slow call among quick ones that run beside it."""

import asyncio
import contextlib
import time


async def fetch(is_slow):
    await asyncio.sleep(0.2 if is_slow else 0)  # inner wait


async def waits(number):
    await asyncio.sleep(0)
    await fetch(number == 70)  # outer wait
    await asyncio.sleep(0)


async def blocks(number):
    await asyncio.sleep(0)
    if number == 70:
        time.sleep(0.2)  # blocking
    await asyncio.sleep(0)


async def hangs():
    await asyncio.sleep(60)  # cancelled


async def streams():
    for number in range(3):
        await asyncio.sleep(0)
        yield number


async def main():
    await asyncio.gather(*map(waits, range(100)))
    for number in range(100):
        await blocks(number)  # caller
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(hangs(), 0.1)
    print([number async for number in streams()])


asyncio.run(main())
