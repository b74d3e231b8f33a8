import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0030_projects"),
        ("memory", "0006_clear_admin_log"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="note",
            name="one_current_note_per_text",
        ),
        migrations.AddField(
            model_name="change",
            name="project",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="conversations.project",
            ),
        ),
        migrations.AddField(
            model_name="note",
            name="project",
            field=models.ForeignKey(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="conversations.project",
            ),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=models.UniqueConstraint(
                condition=models.Q(("project", None), ("state", "current")),
                fields=("owner", "fingerprint"),
                name="one_current_note_per_text",
            ),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=models.UniqueConstraint(
                condition=models.Q(("project__isnull", False), ("state", "current")),
                fields=("project", "fingerprint"),
                name="one_current_note_per_text_in_project",
            ),
        ),
    ]
