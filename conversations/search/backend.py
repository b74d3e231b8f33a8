"""All that search needs of a database: the keys of the passages that hold a term.

This is SQLite's FTS5. Its table and triggers are made by a migration.
"""

import numpy as np
from django.db import connection, transaction

from conversations.search.keys import Keys

# A term that is commoner than this says little, and only its newest passages are scored.
MOST_POSTINGS = 10_000
EVERY_KEY = (0, 2**63 - 1)


def owned(owner_id: int, term: str) -> str:
    """Each user's terms are their own, so a search never reads another user's postings."""
    return f"{owner_id}_{term}"


def postings(term: str, within: tuple[int, int] = EVERY_KEY, *, is_prefix: bool = False) -> Keys:
    phrase = '"{}"{}'.format(term.replace('"', '""'), "*" * is_prefix)
    with connection.cursor() as cursor:
        # One string crosses into Python several times faster than as many rows.
        cursor.execute(
            "SELECT group_concat(rowid) FROM (SELECT rowid FROM passage_terms"
            " WHERE passage_terms MATCH %s AND rowid BETWEEN %s AND %s"
            " ORDER BY rowid DESC LIMIT %s)",
            [phrase, *within, MOST_POSTINGS],
        )
        [listed] = cursor.fetchone()
    return np.sort(np.fromstring(listed or "", np.int64, sep=","), kind="stable")


def tidy() -> None:
    """Merges the index, which also drops what is left in it of deleted text."""
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO passage_terms(passage_terms) VALUES ('optimize')")


@transaction.atomic
def reset() -> None:
    """Makes the index agree with the passages, even if it was damaged, so triggers can keep it."""
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO passage_terms(passage_terms) VALUES ('delete-all')")
        cursor.execute(
            "INSERT INTO passage_terms(rowid, terms) SELECT key, terms FROM conversations_passage"
        )
