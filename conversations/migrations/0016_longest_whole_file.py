from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0015_summary_steps"),
    ]

    operations = [
        migrations.AddField(
            model_name="summary",
            name="longest_whole_file",
            field=models.PositiveIntegerField(editable=False, null=True),
        ),
    ]
