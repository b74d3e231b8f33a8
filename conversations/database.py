"""Runs database work away from the event loop."""

import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from channels.db import DatabaseSyncToAsync

P = ParamSpec("P")
R = TypeVar("R")

# By default Channels runs all such work on one thread, where a slow query stalls every socket.
_threads = ThreadPoolExecutor(max_workers=8, thread_name_prefix="database")
# Rendering a page can take seconds, and must never keep a checkpoint waiting.
_page_threads = ThreadPoolExecutor(max_workers=4, thread_name_prefix="pages")
# Reading an upload can take a minute.
_file_threads = ThreadPoolExecutor(max_workers=2, thread_name_prefix="files")


def in_thread(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> Awaitable[R]:
    """Call a function that may query. A transaction must begin and end inside it."""
    return DatabaseSyncToAsync(function, thread_sensitive=False, executor=_threads)(*args, **kwargs)


def in_page_thread(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> Awaitable[R]:
    """`in_thread`, for a function that also renders or measures what it reads."""
    call = DatabaseSyncToAsync(function, thread_sensitive=False, executor=_page_threads)
    return call(*args, **kwargs)


def in_file_thread(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> Awaitable[R]:
    call = DatabaseSyncToAsync(function, thread_sensitive=False, executor=_file_threads)
    return call(*args, **kwargs)


def first_line(error: Exception) -> str:
    """The lines after it may quote the row that was refused."""
    return str(error).partition("\n")[0]


def let_others_write() -> None:
    """Between the transactions of long work. SQLite's waiting writers only look in now and then."""
    time.sleep(0.03)
