"""SQLite's FTS5. Its table and triggers are made by a migration."""

import time

from django.db import connection, transaction

POSTINGS = """
    SELECT group_concat(rowid) FROM (
        SELECT rowid FROM passage_terms WHERE passage_terms MATCH %s AND rowid BETWEEN %s AND %s
        ORDER BY rowid DESC LIMIT %s
    )
"""
_PAGES_A_STEP = 200


def match(terms: list[str], is_prefix: bool) -> str:
    return " AND ".join('"{}"{}'.format(term.replace('"', '""'), "*" * is_prefix) for term in terms)


def scrub() -> None:
    """Drops what is left of deleted text in the index and the log. Others can write meanwhile."""
    with connection.cursor() as cursor:
        # A negative size starts a merge of everything, and a positive one goes on with it.
        pages = -_PAGES_A_STEP
        while True:
            started, before = time.monotonic(), connection.connection.total_changes
            cursor.execute(
                "INSERT INTO passage_terms(passage_terms, rank) VALUES ('merge', %s)", [pages]
            )
            if connection.connection.total_changes - before < 2:
                break
            pages = _PAGES_A_STEP
            time.sleep(time.monotonic() - started)
        # While it waits for a reader, it keeps every writer waiting.
        [(patience,)] = cursor.execute("PRAGMA busy_timeout").fetchall()
        cursor.execute("PRAGMA busy_timeout = 200")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {patience}")


@transaction.atomic
def reset() -> None:
    """Makes a damaged index agree with the passages again."""
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO passage_terms(passage_terms) VALUES ('delete-all')")
        cursor.execute(
            "INSERT INTO passage_terms(rowid, terms) SELECT key, terms FROM conversations_passage"
        )
