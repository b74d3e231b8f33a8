"""The search back end for SQLite. A migration makes its FTS5 table and triggers."""

import time

from django.db import connection, transaction

POSTINGS = """
    SELECT group_concat(rowid) FROM (
        SELECT rowid FROM passage_terms WHERE passage_terms MATCH %s AND rowid BETWEEN %s AND %s
        ORDER BY rowid DESC LIMIT %s
    )
"""
_PAGES_PER_MERGE_STEP = 200


def match(terms: list[str], is_prefix: bool) -> str:
    """Return the FTS5 expression that matches passages with all of these terms."""
    suffix = "*" if is_prefix else ""
    escaped = (term.replace('"', '""') for term in terms)
    return " AND ".join(f'"{term}"{suffix}' for term in escaped)


def scrub() -> bool:
    """Erase what is left of deleted text in the full-text index and the write-ahead log.

    The index is merged in short steps with pauses between them, so that others can write meanwhile.
    Return what `empty_log` does.
    """
    with connection.cursor() as cursor:
        # A negative size starts a merge of everything, and a positive one goes on with it.
        pages = -_PAGES_PER_MERGE_STEP
        while True:
            started = time.monotonic()
            changes_before = connection.connection.total_changes
            cursor.execute(
                "INSERT INTO passage_terms(passage_terms, rank) VALUES ('merge', %s)", [pages]
            )
            # FTS5 makes fewer than two changes when there was nothing left to merge.
            if connection.connection.total_changes - changes_before < 2:
                break
            pages = _PAGES_PER_MERGE_STEP
            time.sleep(time.monotonic() - started)
    return empty_log()


def empty_log() -> bool:
    """Empty the write-ahead log. Return False if a reader, such as a backup, is in the way."""
    with connection.cursor() as cursor:
        # A checkpoint blocks every writer while it waits for a reader, so it must give up quickly.
        [(usual_timeout,)] = cursor.execute("PRAGMA busy_timeout").fetchall()
        cursor.execute("PRAGMA busy_timeout = 200")
        try:
            [(was_blocked, *_page_counts)] = cursor.execute(
                "PRAGMA wal_checkpoint(TRUNCATE)"
            ).fetchall()
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual_timeout}")
    return not was_blocked


@transaction.atomic
def reset() -> None:
    """Rebuild the full-text index from the passages."""
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO passage_terms(passage_terms) VALUES ('delete-all')")
        cursor.execute(
            "INSERT INTO passage_terms(rowid, terms) SELECT key, terms FROM conversations_passage"
        )
