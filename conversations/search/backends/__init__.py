"""All that search needs of a database: the keys of the passages that hold some terms."""

import numpy as np
from django.db import connection

from conversations.search.backends import postgresql, sqlite
from conversations.search.keys import Keys

# A term that is commoner than this says little, and only its newest passages are scored.
MOST_POSTINGS = 10_000
EVERY_KEY = (0, 2**63 - 1)

_backend = postgresql if connection.vendor == "postgresql" else sqlite
reset, scrub = _backend.reset, _backend.scrub


def owned(owner_id: int, term: str) -> str:
    """Each user's terms are their own, so a search never reads another user's postings."""
    return f"{owner_id}_{term}"


def postings(
    terms: list[str], within: tuple[int, int] = EVERY_KEY, *, is_prefix: bool = False
) -> Keys:
    """In order, those that hold every one of these terms."""
    with connection.cursor() as cursor:
        # One string crosses into Python several times faster than as many rows.
        cursor.execute(
            _backend.POSTINGS, [_backend.match(terms, is_prefix), *within, MOST_POSTINGS]
        )
        [listed] = cursor.fetchone()
    return np.sort(np.fromstring(listed or "", np.int64, sep=","), kind="stable")
