"""Django's SQLite back end, extended so that the writers of one process queue for a lock.

SQLite has one writer at a time, and no queue: a writer that finds the database busy sleeps for up
to 100 ms and tries again. While long writes go on, a short one can miss every gap for seconds.
A thread that waits for a lock is woken as soon as it is free, in about the order of arrival.

The lock only decides the order. SQLite's own locking still keeps the data safe, so it does no harm
that the lock is sometimes released a moment before SQLite's is.
"""

import threading
from collections.abc import Callable
from typing import Any

from django.db.backends.sqlite3 import base

# Django writes these in capitals, and `atomic()` sends its BEGIN as an ordinary statement.
_WRITING_STATEMENTS = ("BEGIN", "INSERT", "UPDATE", "DELETE")
# After this long, a writer goes on to wait in SQLite, which fails with the usual error in the end.
_MOST_SECONDS_IN_QUEUE = 2

_write_lock = threading.Lock()


class DatabaseWrapper(base.DatabaseWrapper):
    """One thread's connection. `self.connection` is the `sqlite3` connection beneath it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._holds_write_lock = False
        self.execute_wrappers.append(self._execute_in_turn)

    def _execute_in_turn(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        """Take the lock for a transaction, or for a write that is a transaction by itself."""
        if self.connection.in_transaction or not sql.lstrip().startswith(_WRITING_STATEMENTS):
            return execute(sql, *arguments)
        # The lock is still held if SQLite ended the last transaction itself, as on a full disk.
        if not self._holds_write_lock:
            self._holds_write_lock = _write_lock.acquire(timeout=_MOST_SECONDS_IN_QUEUE)
        try:
            return execute(sql, *arguments)
        finally:
            if not self.connection.in_transaction:
                self._release_write_lock()

    def _release_write_lock(self) -> None:
        if self._holds_write_lock:
            self._holds_write_lock = False
            _write_lock.release()

    def commit(self) -> None:
        # The lock goes first, because a commit may end by copying the write-ahead log into the
        # database. That is slow, and the next writer can go ahead meanwhile.
        self._release_write_lock()
        super().commit()

    def rollback(self) -> None:
        self._release_write_lock()
        super().rollback()

    def close(self) -> None:
        self._release_write_lock()
        super().close()
