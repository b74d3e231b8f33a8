"""Has turns that arrive together start a few at a time, in the order of their arrival.

Building a request takes dozens of passes of the event loop. If fifty turns took those passes side
by side, all of them would be as late as the last. A turn keeps its place only while it needs the
processor, so nobody waits for another user while the process is idle.

While turns wait in the line, it is a rush. Work that can wait gives way to them.
"""

import asyncio
import sys
import time
from collections import Counter
from contextlib import suppress
from contextvars import ContextVar
from weakref import WeakValueDictionary

from conversations.runtime.threads import working_for

_STARTS_AT_ONCE = 3
# A turn that has sent no request by now is waiting for something else, such as a summary.
_MOST_SECONDS_IN_PLACE = 0.2
# While others are chatting, turns that one user sends together start this far apart. That leaves
# the process idle for part of the time, so the others notice little.
_SECONDS_BETWEEN_A_USERS_TURNS = 0.12
_SECONDS_COUNTED_AS_CHATTING = 30
# Work that was put off starts this far apart, or it would make a rush of its own.
_SECONDS_BETWEEN_PUT_OFF_WORK = 0.04
# A thread gives up Python's global lock at each query and each write to a socket, and must wait
# this long for it if another thread is computing. Python's own 5 ms adds half a second to a reply.
_SECONDS_BETWEEN_THREAD_SWITCHES = 0.0004
# Switching that often costs about 15% more processor time, which a rush cannot spare.
_SECONDS_BETWEEN_THREAD_SWITCHES_IN_A_RUSH = 0.005

_places = asyncio.Semaphore(_STARTS_AT_ONCE)
# A user has one turn in the line at a time, so that a user who starts many delays nobody else.
_locks_by_user: WeakValueDictionary[int | None, asyncio.Lock] = WeakValueDictionary()
# The current turn's place. Cancelling the future gives it up.
_place: ContextVar[asyncio.Future[None] | None] = ContextVar("place", default=None)
# When each user's latest turn joined the line.
_arrived_at: dict[int | None, float] = {}
# How many turns wait for a place, and how many of each user's wait behind that user's own.
_waiting_for_place = 0
_waiting_by_user: Counter[int | None] = Counter()
_put_off_work = asyncio.Lock()


def is_rush() -> bool:
    """Return whether turns are waiting to start that the current user's work should give way to."""
    return _waiting_for_place > 0 or _waiting_by_user[working_for.get()] > 0


def _are_others_chatting(user_id: int | None) -> bool:
    since = time.monotonic() - _SECONDS_COUNTED_AS_CHATTING
    return any(other_id != user_id and at > since for other_id, at in _arrived_at.items())


async def _take_place() -> None:
    global _waiting_for_place
    _waiting_for_place += 1
    if _places.locked():
        sys.setswitchinterval(_SECONDS_BETWEEN_THREAD_SWITCHES_IN_A_RUSH)
    try:
        await _places.acquire()
    finally:
        _waiting_for_place -= 1
        if _waiting_for_place == 0:
            sys.setswitchinterval(_SECONDS_BETWEEN_THREAD_SWITCHES)


async def wait_for_place() -> None:
    """Wait until the current task's turn may start."""
    user_id = working_for.get()
    own_lock = _locks_by_user.setdefault(user_id, asyncio.Lock())
    follows_own_turn = own_lock.locked()
    _arrived_at[user_id] = time.monotonic()
    _waiting_by_user[user_id] += 1
    try:
        await own_lock.acquire()
    finally:
        _waiting_by_user[user_id] -= 1
    try:
        if follows_own_turn and _are_others_chatting(user_id):
            await asyncio.sleep(_SECONDS_BETWEEN_A_USERS_TURNS)
        await _take_place()
    except asyncio.CancelledError:
        own_lock.release()
        raise

    def release(_future: asyncio.Future[None]) -> None:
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
        async with asyncio.timeout(within):
            while True:
                async with _put_off_work:
                    if not is_rush():
                        await asyncio.sleep(_SECONDS_BETWEEN_PUT_OFF_WORK)
                        return
                await asyncio.sleep(_MOST_SECONDS_IN_PLACE)
