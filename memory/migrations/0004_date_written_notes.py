from django.db import migrations, models


def date_notes(apps, schema_editor):
    """A note that was stored before learning existed was said when it was last written."""
    notes = apps.get_model("memory", "Note").objects.using(schema_editor.connection.alias)
    notes.update(said_at=models.F("updated_at"))


class Migration(migrations.Migration):
    dependencies = [("memory", "0003_learned_notes")]

    operations = [migrations.RunPython(date_notes, migrations.RunPython.noop)]
