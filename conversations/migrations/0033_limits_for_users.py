import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0032_unindexed_turns"),
    ]

    operations = [
        migrations.AddField(
            model_name="expense",
            name="by_admin",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="preferences",
            name="concurrent_turn_limit",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="Leave empty to follow CHATSITE_CONCURRENT_TURNS, which is off by default.",
                null=True,
                validators=[django.core.validators.MinValueValidator(1)],
                verbose_name="replies at once",
            ),
        ),
        migrations.AddField(
            model_name="preferences",
            name="storage_limit_mb",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="Leave empty to follow CHATSITE_STORAGE_MB, which is off by default.",
                null=True,
                verbose_name="storage, in MB",
            ),
        ),
    ]
