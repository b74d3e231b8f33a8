from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0026_web_access"),
    ]

    operations = [
        migrations.AddField(
            model_name="attachment",
            name="generated",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
