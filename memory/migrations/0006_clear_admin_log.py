from django.db import migrations


def clear_log(apps, schema_editor):
    """The admin used to log a note by its text, which then outlived the note."""
    entries = apps.get_model("admin", "LogEntry").objects.using(schema_editor.connection.alias)
    about_notes = entries.filter(content_type__app_label="memory")
    about_notes.update(object_repr="note")
    # Such a message quotes the earlier wording that was deleted.
    about_notes.filter(change_message__contains='"deleted"').update(change_message="")


class Migration(migrations.Migration):
    dependencies = [
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("memory", "0005_name_note_fields"),
    ]

    operations = [migrations.RunPython(clear_log, migrations.RunPython.noop)]
