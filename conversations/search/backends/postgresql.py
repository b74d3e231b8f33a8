"""PostgreSQL's GIN index, which a migration makes over the same terms, unparsed."""

from django.db import connection

# Materialised, or the planner may walk all passages by key and work out the terms of each.
POSTINGS = """
    WITH holding AS MATERIALIZED (
        SELECT key FROM conversations_passage
        WHERE passage_terms(terms) @@ %s::tsquery AND key BETWEEN %s AND %s
    )
    SELECT string_agg(key::text, ',')
    FROM (SELECT key FROM holding ORDER BY key DESC LIMIT %s) newest
"""


def match(terms: list[str], is_prefix: bool) -> str:
    quoted = (term.replace("\\", "\\\\").replace("'", "''") for term in terms)
    return " & ".join(f"'{term}'{':*' * is_prefix}" for term in quoted)


def scrub() -> None:
    """Deleted rows are for PostgreSQL's own vacuum."""


def reset() -> None:
    with connection.cursor() as cursor:
        cursor.execute("REINDEX INDEX CONCURRENTLY passages_by_term")
