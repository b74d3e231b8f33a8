"""Runs database work away from the event loop, as in `await in_thread(function, *args)`.

A transaction begins and ends inside one such call. There are several pools, so that slow work of
one kind cannot keep another kind waiting.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from django.db import connection
from django.utils import timezone, translation

P = ParamSpec("P")
R = TypeVar("R")


class _Pool:
    """A pool of threads. Calling it runs a function there, in the caller's language and time zone.

    It stands in for Channels' `database_sync_to_async`, which has one thread for everything and
    costs as much per call as a query.
    """

    def __init__(self, name: str, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, name)

    def __call__(self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> Awaitable[R]:
        language = translation.get_language()
        zone = timezone.get_current_timezone()

        def work() -> R:
            translation.activate(language)
            timezone.activate(zone)
            try:
                return function(*args, **kwargs)
            finally:
                # This hands a pooled connection back, and drops a broken one.
                connection.close_if_unusable_or_obsolete()

        return asyncio.get_running_loop().run_in_executor(self._threads, work)


# Ordinary short queries run here.
in_thread = _Pool("database", 8)
# The short writes of every turn run here. SQLite allows one writer at a time, so more threads
# would only sleep and retry.
in_turn_thread = _Pool("turns", 1 if connection.vendor == "sqlite" else 4)
# Work that also renders, ranks or measures what it reads runs here, and delays no short query.
in_page_thread = _Pool("pages", 4)
# Uploads are read here, which can take a minute each.
in_file_thread = _Pool("files", 2)
# Pages are fetched and searches made here, which is mostly waiting for other servers.
in_web_thread = _Pool("web", 16)
# Conversations are deleted, copied and exported here, which is slow for long ones.
in_bulk_thread = _Pool("bulk", 3)


def first_line(error: Exception) -> str:
    """Return an error's first line. A database error's later lines may quote the user's text."""
    return str(error).partition("\n")[0]


def let_others_write() -> None:
    """Pause between the transactions of a long task, to give other writers a chance.

    SQLite's waiting writers poll for the lock, so they would miss a shorter gap.
    """
    time.sleep(0.03)
