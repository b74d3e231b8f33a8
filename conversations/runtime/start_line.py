"""Has turns that arrive together start a few at a time, in the order of their arrival.

Building a request takes dozens of passes of the event loop. If fifty turns took those passes side
by side, all of them would be as late as the last. A turn keeps its place only while it needs the
processor, so the line never makes anyone wait while the process is idle.

While turns wait in the line, it is a rush. Work that can wait gives way to them.
"""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from weakref import WeakValueDictionary

from conversations.runtime.threads import working_for

_STARTS_AT_ONCE = 3
# A turn that has sent no request by now is waiting for something else, such as a summary.
_MOST_SECONDS_IN_PLACE = 0.2
# Work that was put off starts this far apart, or it would make a rush of its own.
_SECONDS_BETWEEN_PUT_OFF_WORK = 0.04

_places = asyncio.Semaphore(_STARTS_AT_ONCE)
# A user has one turn in the line at a time, so that a user who starts many delays nobody else.
_locks_by_user: WeakValueDictionary[int | None, asyncio.Lock] = WeakValueDictionary()
# The current turn's place. Cancelling the future gives it up.
_place: ContextVar[asyncio.Future[None] | None] = ContextVar("place", default=None)
_waiting_count = 0
_put_off_work = asyncio.Lock()


def is_rush() -> bool:
    return _waiting_count > 0


async def wait_for_place() -> None:
    """Wait until the current task's turn may start."""
    global _waiting_count
    own_lock = _locks_by_user.setdefault(working_for.get(), asyncio.Lock())
    _waiting_count += 1
    try:
        await own_lock.acquire()
        try:
            await _places.acquire()
        except asyncio.CancelledError:
            own_lock.release()
            raise
    finally:
        _waiting_count -= 1

    def release(_place: asyncio.Future[None]) -> None:
        _places.release()
        own_lock.release()

    loop = asyncio.get_running_loop()
    place = loop.create_future()
    place.add_done_callback(release)
    loop.call_later(_MOST_SECONDS_IN_PLACE, place.cancel)
    _place.set(place)


def leave() -> None:
    """Give up the current turn's place, if it has one."""
    if place := _place.get():
        place.cancel()


async def wait_out_rush(*, within: float) -> None:
    """Wait until no turn is waiting to start, but for no more than `within` seconds."""
    with suppress(TimeoutError):
        async with asyncio.timeout(within), _put_off_work:
            await asyncio.sleep(_SECONDS_BETWEEN_PUT_OFF_WORK)
            while is_rush():  # noqa: ASYNC110 - the pause also lets the last starts finish
                await asyncio.sleep(_MOST_SECONDS_IN_PLACE)
