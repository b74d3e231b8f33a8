"""The search back end for PostgreSQL. A migration makes its GIN index over `Passage.terms`."""

from django.db import connection

# Without MATERIALIZED, the planner may walk all passages by key and work out the terms of each.
POSTINGS = """
    WITH holding AS MATERIALIZED (
        SELECT key FROM conversations_passage
        WHERE passage_terms(terms) @@ %s::tsquery AND key BETWEEN %s AND %s
    )
    SELECT string_agg(key::text, ',')
    FROM (SELECT key FROM holding ORDER BY key DESC LIMIT %s) newest
"""


def match(terms: list[str], is_prefix: bool) -> str:
    """Return the tsquery that matches passages with all of these terms."""
    suffix = ":*" if is_prefix else ""
    escaped = (term.replace("\\", "\\\\").replace("'", "''") for term in terms)
    return " & ".join(f"'{term}'{suffix}" for term in escaped)


def scrub() -> bool:
    """Do nothing, since PostgreSQL's own vacuum removes deleted rows."""
    return True


def empty_log() -> bool:
    """Do nothing, since PostgreSQL recycles its own log."""
    return True


def reset() -> None:
    """Rebuild the full-text index from the passages, without blocking writes."""
    with connection.cursor() as cursor:
        cursor.execute("REINDEX INDEX CONCURRENTLY passages_by_term")
