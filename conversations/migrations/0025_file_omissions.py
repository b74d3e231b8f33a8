from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0024_history_total"),
    ]

    operations = [
        migrations.AddField(
            model_name="file",
            name="omissions",
            field=models.JSONField(null=True),
        ),
    ]
