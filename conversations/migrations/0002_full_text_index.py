"""The full-text index over passages' terms.

SQLite drops a table's triggers when Django remakes it, so a migration that alters Passage must
create them again.
"""

from typing import Any

from django.db import migrations

_ADD = "INSERT INTO passage_terms(rowid, terms) VALUES (new.key, new.terms);"
_REMOVE = (
    "INSERT INTO passage_terms(passage_terms, rowid, terms) VALUES ('delete', old.key, old.terms);"
)

# The terms are made in Python, so a database has only to split them at spaces.
CREATE = {
    "sqlite": [
        """
        CREATE VIRTUAL TABLE passage_terms USING fts5(
            terms, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '_~@+#%'"
        )
        """,
        f"CREATE TRIGGER passage_added AFTER INSERT ON conversations_passage BEGIN {_ADD} END",
        f"CREATE TRIGGER passage_deleted AFTER DELETE ON conversations_passage BEGIN {_REMOVE} END",
        f"""
        CREATE TRIGGER passage_changed AFTER UPDATE OF key, terms ON conversations_passage
        BEGIN {_REMOVE} {_ADD} END
        """,
    ],
    "postgresql": [
        # Its cost tells the planner to use the index rather than call it for every row.
        """
        CREATE FUNCTION passage_terms(terms text) RETURNS tsvector
        LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 10000
        AS $$ BEGIN RETURN array_to_tsvector(string_to_array(terms, ' ')); END $$
        """,
        """
        CREATE INDEX passages_by_term ON conversations_passage USING gin (passage_terms(terms))
        WITH (gin_pending_list_limit = 256)
        """,
    ],
}
DROP = {
    "sqlite": [
        *(f"DROP TRIGGER passage_{event}" for event in ("added", "deleted", "changed")),
        "DROP TABLE passage_terms",
    ],
    "postgresql": ["DROP INDEX passages_by_term", "DROP FUNCTION passage_terms"],
}


def _running(statements: dict[str, list[str]]) -> Any:
    def run(apps: Any, schema_editor: Any) -> None:
        for statement in statements[schema_editor.connection.vendor]:
            schema_editor.execute(statement, None)

    return run


class Migration(migrations.Migration):
    dependencies = [("conversations", "0001_initial")]
    operations = [migrations.RunPython(_running(CREATE), _running(DROP))]
