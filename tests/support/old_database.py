"""Makes a PostgreSQL database as an earlier release would have left it."""

import sqlite3
from contextlib import closing

import psycopg

# `migrate` fills these itself.
_DJANGOS_OWN = {"django_migrations", "django_content_type", "auth_permission"}


def recreate_in_postgresql(server):
    """Gives the server's database the tables and rows of the SQLite one in its data folder."""
    path = server.data_dir / "chatsite.sqlite3"
    url = server.environment["DATABASE_URL"]
    with closing(sqlite3.connect(path)) as source:
        applied = source.execute("SELECT app, max(name) FROM django_migrations GROUP BY app")
        steps = [f"call_command('migrate', '{app}', '{name}')" for app, name in applied]
        script = "; ".join(["from django.core.management import call_command", *steps])
        server.manage_forked("shell", "--command", script).check_returncode()
        with psycopg.connect(url) as target:
            tables = target.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
            for (table,) in tables.fetchall():
                if table not in _DJANGOS_OWN:
                    _copy_rows(table, source, target)
    path.unlink()


def _copy_rows(table, source, target):
    rows = source.execute(f"SELECT * FROM {table}")
    columns = [column[0] for column in rows.description]
    quoted = ", ".join(f'"{column}"' for column in columns)
    # COPY reads every value as text, so SQLite's 0 and 1 become booleans.
    with target.cursor().copy(f"COPY {table} ({quoted}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    if "id" in columns:
        [(sequence,)] = target.execute("SELECT pg_get_serial_sequence(%s, 'id')", [table])
        if sequence:
            target.execute(f"SELECT setval(%s, max(id)) FROM {table}", [sequence])
