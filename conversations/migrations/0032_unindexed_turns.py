from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0031_saved_prompts"),
    ]

    operations = [
        migrations.AddField(
            model_name="turn",
            name="unindexed_since",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("unindexed_since__isnull", False)),
                fields=["unindexed_since"],
                name="unindexed_turns",
            ),
        ),
    ]
