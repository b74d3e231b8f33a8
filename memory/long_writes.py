"""Breaks a long write into short transactions, for both apps.

SQLite has one writer at a time, so every other user's message waits for the transaction that is
under way.
"""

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


def let_others_write() -> None:
    """Pause between the transactions of a long task, to give other writers a chance."""
    time.sleep(_SECONDS_BETWEEN_STEPS)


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
        fitting = int(len(step) * _SECONDS_A_STEP / (ended - started))
        size = max(min(fitting, len(step) * 2, _LARGEST_STEP), smallest)
        step = list(islice(remaining, size))
        if step:
            time.sleep(max(ended + _SECONDS_BETWEEN_STEPS - time.perf_counter(), 0))
