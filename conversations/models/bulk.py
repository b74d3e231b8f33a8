"""Plain SQL for writing many rows: imports, the search index, and the messages of running turns.

`bulk_create` spends most of its time making and preparing model instances, and these writes are
the bulk of an import's time. Every other query uses the ORM.
"""

from collections.abc import Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections, models

# Parameters in one statement. The lowest limit among the supported databases is 32,766.
_MAX_PARAMETERS = 30_000
_FIELDS_WITHOUT_CONVERSION = (
    models.TextField,
    models.CharField,
    models.IntegerField,
    models.BooleanField,
)


def insert(
    model: type[models.Model],
    rows: Sequence[dict[str, Any]],
    *,
    unique_columns: str = "",
) -> list[Any]:
    """Insert the rows and return their primary keys.

    Every row must have the same dictionary keys. Each batch's primary keys are sorted, so generated
    ones come back in the order of the rows. `unique_columns` lists the columns of a unique
    constraint: a row that conflicts on them updates the stored row instead.
    """
    if not rows:
        return []
    meta = model._meta
    quote = connection.ops.quote_name
    fields, values = _fields_and_values(model, rows)
    column_names = ", ".join(quote(field.column or "") for field in fields)
    row_placeholder = f"({', '.join(['%s'] * len(fields))})"
    on_conflict = ""
    if unique_columns:
        changes = (f"{quote(name)} = excluded.{quote(name)}" for name in rows[0])
        on_conflict = f"ON CONFLICT ({unique_columns}) DO UPDATE SET {', '.join(changes)}"

    primary_keys = []
    batch_size = _MAX_PARAMETERS // len(fields)
    with connection.cursor() as cursor:
        for start in range(0, len(values), batch_size):
            batch = values[start : start + batch_size]
            placeholders = ", ".join([row_placeholder] * len(batch))
            cursor.execute(
                f"INSERT INTO {quote(meta.db_table)} ({column_names}) VALUES {placeholders} "
                f"{on_conflict} RETURNING {quote(meta.pk.column or '')}",
                [value for row in batch for value in row],
            )
            primary_keys += sorted(key for (key,) in cursor.fetchall())
    return primary_keys


def _fields_and_values(
    model: type[models.Model], rows: Sequence[dict[str, Any]]
) -> tuple[list[Any], list[list[Any]]]:
    """Return the fields to insert, and each row's values for them, with defaults filled in."""
    meta = model._meta
    given = [field for field in meta.concrete_fields if field.attname in rows[0]]
    omitted = [
        field
        for field in meta.concrete_fields
        if field.attname not in rows[0] and field is not meta.auto_field
    ]
    defaults = [_to_database(field, [field.get_default()])[0] for field in omitted]
    columns = [_to_database(field, [row[field.attname] for row in rows]) for field in given]
    values = [[*row, *defaults] for row in zip(*columns, strict=True)]
    return [*given, *omitted], values


def _to_database(field: Any, values: list[Any]) -> list[Any]:
    """Convert one field's Python values to what the database driver takes."""
    stored_field = field.target_field if field.is_relation else field
    if isinstance(stored_field, _FIELDS_WITHOUT_CONVERSION):
        return values
    database = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(value, database) for value in values]


def update_column(model: type[models.Model], column: str, values_by_id: dict[Any, Any]) -> None:
    """Set one integer column to a different value in each of the given rows."""
    meta = model._meta
    quote = connection.ops.quote_name
    key = meta.pk.column or ""
    ids = _to_database(meta.pk, list(values_by_id))
    with connection.cursor() as cursor:
        cursor.executemany(
            f"UPDATE {quote(meta.db_table)} SET {quote(column)} = %s WHERE {quote(key)} = %s",
            list(zip(values_by_id.values(), ids, strict=True)),
        )
