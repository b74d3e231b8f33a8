import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def embed_again(apps, schema_editor):
    """Queue the passages that the built-in model has embedded, so that their words get vectors."""
    model = "builtin:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    passages = apps.get_model("conversations", "Passage").objects
    passages.filter(embedding__model=model).update(embedded=False)


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0018_search_by_meaning"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="VocabularyWord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("spelt", models.CharField(max_length=30)),
                ("sound", models.CharField(max_length=60)),
                ("source_id", models.BigIntegerField(db_index=True)),
                ("vector", models.BinaryField()),
            ],
        ),
        migrations.AddIndex(
            model_name="embedding",
            index=models.Index(fields=["owner", "model", "id"], name="embeddings_of_owner"),
        ),
        migrations.AddField(
            model_name="vocabularyword",
            name="owner",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddIndex(
            model_name="vocabularyword",
            index=models.Index(fields=["owner", "sound"], name="words_by_sound"),
        ),
        migrations.AddConstraint(
            model_name="vocabularyword",
            constraint=models.UniqueConstraint(fields=("owner", "spelt"), name="word_of_owner"),
        ),
        migrations.RunPython(embed_again, migrations.RunPython.noop),
    ]
