from django.conf import settings
from django.db import migrations, models


def leave_fetching_off(apps, schema_editor):
    """A site that is in use must not start to open links until an administrator allows it."""
    database = schema_editor.connection.alias
    if apps.get_model(settings.AUTH_USER_MODEL).objects.using(database).exists():
        web_access = apps.get_model("conversations", "WebAccess")
        web_access.objects.using(database).create(allow_fetching=False)


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0025_file_omissions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="WebAccess",
            fields=[
                (
                    "id",
                    models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False),
                ),
                (
                    "allow_fetching",
                    models.BooleanField(
                        default=True,
                        help_text="Lets this server open the links that users paste, and models read pages in conversations that have the web switched on. Private addresses are refused.",
                        verbose_name="read web pages",
                    ),
                ),
                (
                    "search_service",
                    models.CharField(
                        blank=True,
                        choices=[("searxng", "SearXNG"), ("tavily", "Tavily")],
                        help_text="For models whose provider has no search. It is sent the models' queries.",
                        max_length=10,
                        verbose_name="search service",
                    ),
                ),
                (
                    "search_url",
                    models.CharField(
                        blank=True,
                        help_text="SearXNG's, such as http://127.0.0.1:8888. Leave it empty for Tavily.",
                        max_length=500,
                        verbose_name="address",
                    ),
                ),
                ("sealed_key", models.TextField(blank=True, editable=False, serialize=False)),
            ],
            options={
                "verbose_name": "web access",
                "verbose_name_plural": "web access",
                "default_permissions": ["change"],
            },
        ),
        migrations.RunPython(leave_fetching_off, migrations.RunPython.noop),
    ]
