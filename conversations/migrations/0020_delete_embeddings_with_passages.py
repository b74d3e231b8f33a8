"""Has PostgreSQL itself delete a passage's embedding.

Django deletes the embeddings first and then their passages. An embedding that was stored in between
made the deletion fail. SQLite has one writer at a time, so nothing can come in between there.
"""

from django.db import migrations


def cascade(apps, schema_editor):
    connection = schema_editor.connection
    if connection.vendor != "postgresql":
        return
    with connection.cursor() as cursor:
        constraints = connection.introspection.get_constraints(cursor, "conversations_embedding")
    [name] = [
        name
        for name, constraint in constraints.items()
        if constraint["foreign_key"] == ("conversations_passage", "slot")
    ]
    name = schema_editor.quote_name(name)
    schema_editor.execute(
        f"ALTER TABLE conversations_embedding DROP CONSTRAINT {name}, ADD CONSTRAINT {name} "
        "FOREIGN KEY (passage_id) REFERENCES conversations_passage (slot) "
        "ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED"
    )


class Migration(migrations.Migration):
    dependencies = [("conversations", "0019_vocabulary")]
    operations = [migrations.RunPython(cascade, migrations.RunPython.noop)]
