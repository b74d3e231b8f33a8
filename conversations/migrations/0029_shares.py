import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import conversations.models.share


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0028_team"),
    ]

    operations = [
        migrations.AlterField(
            model_name="turn",
            name="learning",
            field=models.CharField(
                blank=True,
                choices=[
                    ("queued", "Queued"),
                    ("read", "Read"),
                    ("failed", "Failed"),
                    ("never", "Never"),
                ],
                max_length=6,
                null=True,
            ),
        ),
        migrations.CreateModel(
            name="Share",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "secret",
                    models.CharField(
                        default=conversations.models.share.new_secret, max_length=32, unique=True
                    ),
                ),
                ("message_ids", models.JSONField()),
                ("attachment_ids", models.JSONField(default=list)),
                ("title", models.CharField(blank=True, max_length=200)),
                ("title_message_id", models.BigIntegerField(null=True)),
                ("public", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shares",
                        to="conversations.conversation",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "default_permissions": (),
            },
        ),
    ]
