"""Breaks a long write into short transactions, for both apps.

SQLite has one writer at a time, so every other user's message waits for the transaction that is
under way.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

_SECONDS_A_STEP = 0.04
# SQLite's waiting writers poll for the lock, so they would miss a shorter gap.
_SECONDS_BETWEEN_STEPS = 0.03
# This keeps a step's `IN (...)` well within every database's limit on parameters.
_LARGEST_STEP = 1_000
# A step that took longer than this was probably waiting for the database, and books no more.
_MOST_SECONDS_BOOKED = 0.15

# The time from which no step of this process is booked, and the lock that guards it.
_free_from = 0.0
_booking = threading.Lock()


def let_others_write() -> None:
    """Pause between the transactions of a long task, to give other writers a chance."""
    _wait_for_next_step(time.perf_counter(), _SECONDS_A_STEP)


def _wait_for_next_step(last_ended_at: float, expected_seconds: float) -> None:
    """Book the next free time for a step and for the pause after it, and sleep until then.

    Long writes take turns like this because each would otherwise write during the other's pauses,
    and two of them would leave no gap for anyone else.
    """
    global _free_from
    with _booking:
        now = time.perf_counter()
        starts_at = max(now, _free_from, last_ended_at + _SECONDS_BETWEEN_STEPS)
        booked = min(expected_seconds, _MOST_SECONDS_BOOKED)
        _free_from = starts_at + booked + _SECONDS_BETWEEN_STEPS
    time.sleep(starts_at - now)


def in_steps(items: Iterable[T], *, smallest: int) -> Iterator[list[T]]:
    """Yield the items a few at a time, with a pause between. Write each step in one transaction.

    The first step has the `smallest` size. Later ones are sized by how long the last one took,
    since that depends on the machine, the database and the text. If `items` is a generator, its
    work is done during the pauses.
    """
    remaining = iter(items)
    step = list(islice(remaining, smallest))
    while step:
        started = time.perf_counter()
        yield step
        ended = time.perf_counter()
        seconds_an_item = (ended - started) / len(step)
        fitting = int(_SECONDS_A_STEP / seconds_an_item)
        size = max(min(fitting, len(step) * 2, _LARGEST_STEP), smallest)
        step = list(islice(remaining, size))
        if step:
            _wait_for_next_step(ended, seconds_an_item * len(step))
