"""Breaks a long write into short transactions, for both apps.

SQLite has one writer at a time, so every other user's message waits for the transaction that is
under way.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from django.db import connection

T = TypeVar("T")

_SECONDS_A_STEP = 0.04
# SQLite's waiting writers poll for the lock, so they would miss a shorter gap.
_SECONDS_BETWEEN_STEPS = 0.03
# This keeps a step's `IN (...)` well within every database's limit on parameters.
_LARGEST_STEP = 1_000
# No step books more than this. One that took longer was probably waiting for the database.
_MOST_SECONDS_BOOKED = 0.15

# The time from which no step of this process is booked, and the lock that guards it.
_next_free_time = 0.0
_booking = threading.Lock()


def let_others_write() -> None:
    """Pause between the transactions of a long task, to give other writers a chance."""
    time.sleep(_SECONDS_BETWEEN_STEPS)


def _book_step(earliest: float, expected_seconds: float) -> float:
    """Book the next free time for a step and for the pause after it, and return that time.

    Without this, two long writes would each write during the other's pauses, and leave no gap.
    """
    global _next_free_time
    with _booking:
        starts_at = max(earliest, _next_free_time, time.perf_counter())
        booked = min(expected_seconds, _MOST_SECONDS_BOOKED)
        _next_free_time = starts_at + booked + _SECONDS_BETWEEN_STEPS
    return starts_at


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
        seconds_per_item = (ended - started) / len(step)
        fitting = int(_SECONDS_A_STEP / seconds_per_item)
        size = max(min(fitting, len(step) * 2, _LARGEST_STEP), smallest)
        step = list(islice(remaining, size))
        if step:
            starts_at = ended + _SECONDS_BETWEEN_STEPS
            # On PostgreSQL, long writes can go on side by side.
            if connection.vendor == "sqlite":
                starts_at = _book_step(starts_at, seconds_per_item * len(step))
            time.sleep(max(starts_at - time.perf_counter(), 0))
