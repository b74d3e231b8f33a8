"""Django's own back end, but it tells a pool that is busy from a database that is away."""

from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import PoolTimeout

_WAITS_FOR_A_BUSY_POOL = 3


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        for _ in range(_WAITS_FOR_A_BUSY_POOL):
            try:
                return super().get_new_connection(conn_params)
            except PoolTimeout:
                _require_reachable(conn_params)
                # After a restart, this drops every dead connection and not just the next one.
                self.pool.check()  # type: ignore[attr-defined]
        return super().get_new_connection(conn_params)


def _require_reachable(conn_params: dict[str, Any]) -> None:
    try:
        psycopg.connect(**conn_params).close()
    except psycopg.OperationalError as error:
        # Users are shown the first line alone, and so not its address or account.
        raise psycopg.OperationalError(f"no connection to PostgreSQL\n{error}") from error
