from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0023_name_learning_tasks"),
    ]

    operations = [
        migrations.AddField(
            model_name="learningstatus",
            name="history_total",
            field=models.PositiveIntegerField(default=0),
        ),
    ]
