"""The database's part in search: listing the keys of the passages that hold some terms.

`sqlite` and `postgresql` each provide the same things: the `POSTINGS` query, `match` to write its
search expression, `reset` to rebuild the index, and `scrub` and `empty_log` to erase deleted text.
"""

import numpy as np
from django.db import connection

from conversations.search.backends import postgresql, sqlite
from conversations.search.keys import Keys

# A term that is in more passages than this says little, so only the highest keys are scored.
MAX_POSTINGS = 10_000
EVERY_KEY = (0, 2**63 - 1)

_backend = postgresql if connection.vendor == "postgresql" else sqlite
reset = _backend.reset
scrub = _backend.scrub
empty_log = _backend.empty_log


def owner_term(owner_id: int, term: str) -> str:
    """Prefix a term with its owner's id, so that a search never matches another user's passages."""
    return f"{owner_id}_{term}"


def postings(
    terms: list[str],
    within: tuple[int, int] = EVERY_KEY,
    *,
    is_prefix: bool = False,
    limit: int | None = None,
) -> Keys:
    """Return the sorted keys of the passages that hold all of these terms.

    The terms must have their `owner_term` prefix. `within` bounds the keys to return.
    With `is_prefix`, a term also matches any longer term that starts with it. Only the highest
    keys are returned: `limit` of them, or MAX_POSTINGS.
    """
    with connection.cursor() as cursor:
        # The keys come as one string, which reaches Python several times faster than a row each.
        cursor.execute(
            _backend.POSTINGS, [_backend.match(terms, is_prefix), *within, limit or MAX_POSTINGS]
        )
        [joined_keys] = cursor.fetchone()
    return np.sort(np.fromstring(joined_keys or "", np.int64, sep=","), kind="stable")
