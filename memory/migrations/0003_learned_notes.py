import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0020_delete_embeddings_with_passages"),
        ("memory", "0002_note_vector"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Evidence",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.PositiveIntegerField()),
                ("end", models.PositiveIntegerField()),
                ("said_at", models.DateTimeField()),
                ("lapses_on", models.DateField(blank=True, null=True)),
            ],
            options={
                "verbose_name": "quotation",
                "verbose_name_plural": "quotations",
                "ordering": ["said_at", "message_id", "start"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Rejection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("note_number", models.PositiveBigIntegerField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.RemoveConstraint(
            model_name="note",
            name="one_note_per_text",
        ),
        migrations.AddField(
            model_name="note",
            name="deleted_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="note",
            name="ends",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="note",
            name="lapses_on",
            field=models.DateField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="note",
            name="local",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="note",
            name="origin",
            field=models.CharField(
                choices=[("written", "Written"), ("learned", "Learned")],
                default="written",
                max_length=8,
                verbose_name="origin",
            ),
        ),
        migrations.AddField(
            model_name="note",
            name="proposed_by",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.AddField(
            model_name="note",
            name="said_at",
            field=models.DateTimeField(default=django.utils.timezone.now, verbose_name="said at"),
        ),
        migrations.AddField(
            model_name="note",
            name="state",
            field=models.CharField(
                choices=[
                    ("current", "Current"),
                    ("superseded", "Superseded"),
                    ("ended", "Ended"),
                    ("waiting", "Waiting for Keep"),
                    ("deleted", "Deleted"),
                ],
                default="current",
                max_length=10,
                verbose_name="state",
            ),
        ),
        migrations.AddField(
            model_name="note",
            name="topic",
            field=models.PositiveBigIntegerField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="note",
            name="wait_reason",
            field=models.CharField(
                blank=True,
                choices=[
                    ("sensitive", "It is about a sensitive subject."),
                    ("written", "It would replace a note that you wrote."),
                    ("several", "The same sentence has replaced another note already."),
                    ("tool", "Another program proposed it."),
                ],
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="note",
            index=models.Index(fields=["owner", "fingerprint"], name="notes_by_text"),
        ),
        migrations.AddIndex(
            model_name="note",
            index=models.Index(fields=["owner", "topic"], name="notes_by_topic"),
        ),
        migrations.AddIndex(
            model_name="note",
            index=models.Index(fields=["state", "lapses_on"], name="notes_by_state"),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "current")),
                fields=("owner", "fingerprint"),
                name="one_current_note_per_text",
            ),
        ),
        migrations.AddField(
            model_name="evidence",
            name="message",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="evidence",
                to="conversations.message",
            ),
        ),
        migrations.AddField(
            model_name="evidence",
            name="note",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="evidence",
                to="memory.note",
            ),
        ),
        migrations.AddField(
            model_name="rejection",
            name="owner",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="evidence",
            constraint=models.UniqueConstraint(
                fields=("note", "message", "start"), name="quoted_once"
            ),
        ),
        migrations.AddIndex(
            model_name="rejection",
            index=models.Index(fields=["owner", "key"], name="rejections_by_key"),
        ),
    ]
