"""Runs database work away from the event loop, as in `await in_thread(function, *args)`.

A transaction begins and ends inside one such call. There are several pools, so that slow work of
one kind cannot keep another kind waiting. In each pool a user has a share of the threads, and the
rest of that user's work waits in a queue of its own. So one user cannot fill a pool.
"""

import asyncio
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from django.db import connection
from django.utils import timezone, translation

P = ParamSpec("P")
R = TypeVar("R")

# The id of the user that the current task works for. Each entry point sets it once it knows the
# caller, and `tasks.spawn` passes it on. It is None for the site's own work, which is not limited.
working_for: ContextVar[int | None] = ContextVar("working_for", default=None)
# Everyone who is not logged in counts as this one user.
VISITORS = 0

_Work = tuple[Callable[[], Any], Future[Any]]


class _Pool:
    """A pool of threads. Calling it runs a function there, in the caller's language and time zone.

    It stands in for Channels' `database_sync_to_async`, which has one thread for everything and
    costs as much per call as a query.
    """

    def __init__(self, name: str, threads: int, share: int) -> None:
        self._threads = ThreadPoolExecutor(threads, name)
        self._share = share
        self._lock = threading.Lock()
        # By user: how many calls have been handed to the threads, and the calls that have not.
        self._started: Counter[int] = Counter()
        self._held_back: dict[int, deque[_Work]] = defaultdict(deque)

    def __call__(self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> Awaitable[R]:
        language = translation.get_language()
        zone = timezone.get_current_timezone()

        def call() -> R:
            translation.activate(language)
            timezone.activate(zone)
            try:
                return function(*args, **kwargs)
            finally:
                # This hands a pooled connection back, and drops a broken one.
                connection.close_if_unusable_or_obsolete()

        user_id = working_for.get()
        if user_id is None:
            return asyncio.wrap_future(self._threads.submit(call))
        result: Future[R] = Future()
        with self._lock:
            if self._started[user_id] < self._share:
                self._started[user_id] += 1
                self._threads.submit(self._run, user_id, call, result)
            else:
                self._held_back[user_id].append((call, result))
        return asyncio.wrap_future(result)

    def _run(self, user_id: int, call: Callable[[], R], result: Future[R]) -> None:
        """Make one call, and then put the user's next one behind everyone else's."""
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)
        with self._lock:
            if self._held_back.get(user_id):
                next_call, next_result = self._held_back[user_id].popleft()
                self._threads.submit(self._run, user_id, next_call, next_result)
            else:
                self._started[user_id] -= 1


# Ordinary short queries run here.
in_thread = _Pool("database", threads=8, share=3)
# The short writes of every turn run here. SQLite allows one writer at a time, so more threads
# would only sleep and retry.
in_turn_thread = _Pool("turns", threads=1 if connection.vendor == "sqlite" else 4, share=1)
# Work that also renders, ranks or analyses what it reads runs here, and delays no short query.
in_page_thread = _Pool("pages", threads=6, share=2)
# Uploads are read here, which can take a minute each.
in_file_thread = _Pool("files", threads=3, share=1)
# Pages are fetched and searches made here, which is mostly waiting for other servers.
in_web_thread = _Pool("web", threads=16, share=4)
# Long writes run here, such as deleting or copying a conversation, and so do exports.
in_bulk_thread = _Pool("bulk", threads=4, share=2)


def first_line(error: Exception) -> str:
    """Return an error's first line. A database error's later lines may quote the user's text."""
    return str(error).partition("\n")[0]
