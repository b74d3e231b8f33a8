"""Lets requests to models start one after another, so that a rush of them stalls no reply.

Starting one takes many steps of the event loop. Fifty at once would make each step so long that
the text of every running reply fell seconds behind, and none of the fifty would be any sooner.
"""

import asyncio
from weakref import WeakKeyDictionary

_STEPS_BETWEEN_STARTS = 30

_gates: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


async def wait_to_start() -> None:
    """With nobody else starting, it returns at once."""
    loop = asyncio.get_running_loop()
    gate = _gates.setdefault(loop, asyncio.Lock())

    def open_after(steps: int) -> None:
        if steps:
            loop.call_soon(open_after, steps - 1)
        else:
            gate.release()

    await gate.acquire()
    open_after(_STEPS_BETWEEN_STARTS)
