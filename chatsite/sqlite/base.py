"""Django's SQLite back end, extended so that the writers of one process wait in a queue.

SQLite has one writer at a time, and no queue: a writer that finds the database busy sleeps for up
to 100 ms and tries again. While long writes go on, a short one can miss every gap for seconds.
"""

import threading
from collections.abc import Callable
from typing import Any

from django.db.backends.sqlite3 import base

_WRITING_STATEMENTS = ("BEGIN", "INSERT", "UPDATE", "DELETE")
# The queue only decides the order, and SQLite's own lock keeps the data safe. A writer that has
# queued for this long goes on to wait for that lock, which fails with the usual error in the end.
_MOST_SECONDS_IN_QUEUE = 2

_front_of_queue = threading.Lock()


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._is_at_front = False
        self.execute_wrappers.append(self._execute_in_turn)

    def _execute_in_turn(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        """Queue before a transaction, or before a write that is a transaction by itself."""
        if self.connection.in_transaction or not sql.lstrip().startswith(_WRITING_STATEMENTS):
            return execute(sql, *arguments)
        self._leave_queue()
        self._is_at_front = _front_of_queue.acquire(timeout=_MOST_SECONDS_IN_QUEUE)
        try:
            return execute(sql, *arguments)
        finally:
            if not self.connection.in_transaction:
                self._leave_queue()

    def _leave_queue(self) -> None:
        if self._is_at_front:
            self._is_at_front = False
            _front_of_queue.release()

    def commit(self) -> None:
        # A commit may end by copying the log into the database, which need not hold anyone up.
        self._leave_queue()
        super().commit()

    def rollback(self) -> None:
        self._leave_queue()
        super().rollback()

    def close(self) -> None:
        self._leave_queue()
        super().close()
