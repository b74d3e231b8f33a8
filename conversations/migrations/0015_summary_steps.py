import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0014_exclude_versions"),
    ]

    operations = [
        migrations.AddField(
            model_name="summary",
            name="details_kept",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="summary",
            name="details_total",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="summary",
            name="shortened",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="summary",
            name="weakness",
            field=models.CharField(
                blank=True,
                choices=[
                    ("few_details", "Few Details"),
                    ("echo", "Echo"),
                    ("continuation", "Continuation"),
                ],
                max_length=20,
            ),
        ),
        migrations.CreateModel(
            name="SummaryStep",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("characters_read", models.PositiveIntegerField(null=True)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("text", models.TextField()),
                ("model", models.CharField(max_length=400)),
                ("shortened", models.BooleanField(default=False)),
                ("gained_nothing", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "based_on",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="conversations.summary",
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="summary_steps",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "through",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="conversations.turn",
                    ),
                ),
            ],
        ),
    ]
