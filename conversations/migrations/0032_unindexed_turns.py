from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0031_saved_prompts"),
    ]

    operations = [
        migrations.AddField(
            model_name="turn",
            name="index_after",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("index_after__isnull", False)),
                fields=["index_after"],
                name="unindexed_turns",
            ),
        ),
    ]
