"""The full-text index over passages' terms.

SQLite drops a table's triggers when Django remakes it, so a migration that alters Passage must
create them again.
"""

from django.db import migrations

CREATE = [
    # The terms are made in Python, so the tokenizer has only to split them at spaces.
    """
    CREATE VIRTUAL TABLE passage_terms USING fts5(
        terms, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '_~@+#%'"
    )
    """,
    """
    CREATE TRIGGER passage_added AFTER INSERT ON conversations_passage BEGIN
        INSERT INTO passage_terms(rowid, terms) VALUES (new.key, new.terms);
    END
    """,
    """
    CREATE TRIGGER passage_deleted AFTER DELETE ON conversations_passage BEGIN
        INSERT INTO passage_terms(passage_terms, rowid, terms) VALUES ('delete', old.key, old.terms);
    END
    """,
]
DROP = ["DROP TRIGGER passage_added", "DROP TRIGGER passage_deleted", "DROP TABLE passage_terms"]


class Migration(migrations.Migration):
    dependencies = [("conversations", "0001_initial")]
    operations = [migrations.RunSQL([*CREATE], [*DROP])]
